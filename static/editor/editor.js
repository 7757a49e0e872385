// The page's own textarea, made transparent over two copies of its text: one coloured, one underlined.
import { Box } from "./box.js";
import { element } from "./dom.js";
import { tokens } from "./syntax.js";

const MAX_COLOURED = 20_000; // characters; colouring more would slow typing

export class Editor extends Box {
  constructor(textarea) {
    const colours = element("div", { class: "editor-copy", "aria-hidden": true });
    const marks = element("div", { class: "editor-copy editor-marks", "aria-hidden": true });
    const sheet = element("div", { class: "editor-sheet" }, marks, colours);
    super(textarea, element("div", { class: "editor-box" }, sheet), sheet);
    Object.assign(this, { textarea, colours, marks });
    for (const name of ["autocapitalize", "autocorrect"]) textarea.setAttribute(name, "off");
    textarea.spellcheck = false;
    this.on("input", () => this.#draw());
    this.#draw();
  }

  get isIntact() {
    return super.isIntact && this.colours.isConnected;
  }

  // Where the character at `offset` is drawn, in the viewport.
  rectangleAt(offset) {
    const walker = document.createTreeWalker(this.colours, NodeFilter.SHOW_TEXT);
    while (walker.nextNode() && offset >= walker.currentNode.length) offset -= walker.currentNode.length;
    const range = new Range();
    range.setStart(walker.currentNode, offset);
    range.setEnd(walker.currentNode, offset + 1);
    return range.getClientRects()[0] ?? this.colours.getBoundingClientRect();
  }

  #draw() {
    const text = this.textarea.value;
    const pieces = text.length > MAX_COLOURED ? [text] : tokens(text).map((each) => element("span", { class: `syntax-${each.type}` }, each.text));
    // The last line needs a character to have a height. An empty box is as tall as its placeholder.
    this.colours.replaceChildren(...pieces, "\n");
    this.marks.replaceChildren(text ? "" : this.textarea.placeholder);
  }

  underline(findings) {
    if (!this.textarea.value) return;
    // A fault at the very end is marked on a space after the text.
    const text = `${this.textarea.value} `;
    const spans = findings.map(({ start, end, severity }) => ({ start, end: Math.max(end, start + 1), severity }));
    const cuts = [...new Set([0, text.length, ...spans.flatMap(({ start, end }) => [start, end])])].sort((a, b) => a - b);
    const pieces = cuts.slice(1).map((end, index) => {
      const start = cuts[index];
      const severities = spans.filter((each) => each.start <= start && end <= each.end).map((each) => each.severity);
      const piece = text.slice(start, end);
      return severities.length ? element("mark", { class: `is-${severities.includes("error") ? "error" : "warning"}` }, piece) : piece;
    });
    this.marks.replaceChildren(...pieces);
  }
}
