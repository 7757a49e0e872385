// ClassAd text as a list of {type, text, start}. Strings and comments may still be open.
import { tokenizeText } from "../vendor/prism-code-editor-5.4.0/prism/index.js";

// In the old syntax, which settings use, a backslash escapes only a quote that does not end the text.
const GRAMMAR = {
  comment: /\/\/.*|\/\*[^]*?(?:\*\/|$)|(?<=^|\n)[ \t]*#.*/g,
  string: /"(?:\\"(?!\s*$)|[^"])*"?/g,
  quoted: /'(?:\\.|[^'\\\n])*'?/g,
  macro: /\$\$?\w*\((?:[^()\n]|\([^()\n]*\))*\)?/g,
  function: /\b[a-z_]\w*(?=\s*\()/i,
  scope: /\b(?:my|target|self|other)\./i,
  constant: /\b(?:true|false|undefined|error)\b/i,
  operator: /\b(?:is|isnt)\b|=[?!]=|[=!<>]=|&&|\|\||[-+*/%<>=!~&|^?:]/i,
  number: /\b\d+\.?\d*(?:e\d+)?\b/i,
  name: /\b[a-z_]\w*/i,
};

export function tokens(text) {
  const found = [];
  let start = 0;
  for (const token of tokenizeText(text, GRAMMAR)) {
    found.push({ type: token.type ?? "plain", text: text.slice(start, start + token.length), start });
    start += token.length;
  }
  return found;
}
