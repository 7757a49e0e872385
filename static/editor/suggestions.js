// What may be typed at the caret: {start, end, options}. An option is {text, note, about}.
import { tokens } from "./syntax.js";

const MAX_OPTIONS = 50;
const COMPARISON = /^(?:[=!]=|=[?!]=|[<>]=?|is|isnt)$/i;
const KEYWORDS = ["MY.", "TARGET.", "true", "false", "undefined"].map((text) => ({ text, note: "" }));
const WORD_TYPES = ["name", "constant", "function", "number"];

// `my` is "slot" or "job". Unless `isAsked`, there must be something to go by.
export function suggestions(text, caret, my, words, isAsked) {
  const earlier = tokens(text.slice(0, caret)).filter((each) => each.text.trim());
  const last = earlier.at(-1);
  const isTouching = last && last.start + last.text.length === caret;
  const isOpenString = isTouching && last.type === "string" && !/^".*(?<!\\)"$/s.test(last.text);
  const typed = isOpenString || (isTouching && WORD_TYPES.includes(last.type)) ? earlier.pop().text : "";
  if (isTouching && !typed && !["scope", "operator", "plain"].includes(last.type)) return null;

  const sides = (scope) => {
    const target = my === "slot" ? "job" : "slot";
    if (scope?.type !== "scope") return [my, target];
    return [/^(?:my|self)/i.test(scope.text) ? my : target];
  };
  const isScoped = earlier.at(-1)?.type === "scope";
  const options = isScoped ? [] : values(earlier, sides, words);
  if (!isOpenString && !/^\d/.test(typed) && (typed || isScoped || isAsked)) {
    options.push(...attributes(sides(earlier.at(-1)), words));
    if (!isScoped) options.push(...KEYWORDS, ...words.functions.map((each) => ({ text: `${each.name}(`, note: "function", about: each.signature })));
  }
  const rest = text.slice(caret).match(isOpenString ? /^[^"\s&|()]*"/ : typed || isScoped ? /^\w*/ : /^/)?.[0] ?? "";
  return { start: caret - typed.length, end: caret + rest.length, options: matching(options, typed, isAsked) };
}

function values(earlier, sides, words) {
  const [operator, name, scope] = [-1, -2, -3].map((index) => earlier.at(index));
  if (name?.type !== "name" || !COMPARISON.test(operator.text)) return [];
  const terms = sides(scope).flatMap((side) => words[side]);
  const term = terms.find((each) => each.name.toLowerCase() === name.text.toLowerCase());
  return (term?.values ?? []).map((text) => ({ text, note: "value" }));
}

// A bare name that both ads have is MY's.
function attributes(sides, words) {
  const byName = new Map();
  for (const side of sides) {
    for (const { name, type, description } of words[side]) {
      const option = { text: name, note: type === "any" ? side : `${side}, ${type}`, about: description };
      if (!byName.has(name.toLowerCase())) byName.set(name.toLowerCase(), option);
    }
  }
  return [...byName.values()];
}

// Those that start with what is typed, then those that hold it. A finished word needs no list.
function matching(options, typed, isAsked) {
  if (!isAsked && options.some((each) => each.text === typed)) return [];
  const bare = (text) => text.replace(/^"/, "").toLowerCase();
  const fitting = options.filter((each) => !typed.startsWith('"') || each.text.startsWith('"'));
  const place = (option) => bare(option.text).indexOf(bare(typed));
  const within = typed.length > 2 ? fitting.filter((each) => place(each) > 0) : [];
  return [...fitting.filter((each) => place(each) === 0), ...within].slice(0, MAX_OPTIONS);
}
