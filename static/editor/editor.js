// The page's own textarea, made transparent over two copies of its text: one coloured, one underlined.
import { element } from "./dom.js";
import { urls } from "./server.js";
import { tokens } from "./syntax.js";

const MAX_COLOURED = 20_000; // characters; colouring more would slow typing
let count = 0;

export class Editor {
  #listening = new AbortController();
  #text;
  #listed = "[]";
  #hadFindings = false;

  constructor(textarea) {
    this.textarea = textarea;
    this.id = `editor-${++count}`;
    this.colours = element("div", { class: "editor-copy", "aria-hidden": true });
    this.marks = element("div", { class: "editor-copy editor-marks", "aria-hidden": true });
    this.findings = element("ul", { class: "editor-findings", id: `${this.id}-findings`, "aria-live": "polite" });
    this.trouble = element("div", { class: "editor-trouble", "aria-live": "assertive" });
    this.sheet = element("div", { class: "editor-sheet" }, this.marks, this.colours);
    this.root = element("div", { class: "editor" }, element("div", { class: "editor-box" }, this.sheet), this.findings, this.trouble);

    const hadFocus = document.activeElement === textarea;
    textarea.before(this.root);
    this.sheet.append(textarea);
    if (hadFocus) textarea.focus();
    const described = textarea.getAttribute("aria-describedby") ?? "";
    textarea.setAttribute("aria-describedby", `${this.findings.id} ${described}`.trim());
    for (const name of ["autocapitalize", "autocorrect"]) textarea.setAttribute(name, "off");
    textarea.spellcheck = false;
    this.on("input", () => this.#draw());
    this.#draw();
  }

  get isIntact() {
    return this.textarea.isConnected && this.textarea.parentElement === this.sheet && this.colours.isConnected;
  }

  dispose() {
    this.#listening.abort();
    if (this.root.contains(this.textarea)) this.root.replaceWith(this.textarea);
    else this.root.remove();
  }

  on(type, listener) {
    this.textarea.addEventListener(type, listener, { signal: this.#listening.signal });
  }

  noticeNewText() {
    if (this.textarea.value !== this.#text) this.textarea.dispatchEvent(new Event("input", { bubbles: true }));
  }

  replace(start, end, text) {
    this.textarea.focus();
    this.textarea.setSelectionRange(start, end);
    // Only execCommand keeps the browser's undo history.
    if (!document.execCommand(text ? "insertText" : "delete", false, text)) {
      this.textarea.setRangeText(text, start, end, "end");
      this.noticeNewText();
    }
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

  showFindings(findings) {
    // The server counts code points, and JavaScript counts UTF-16 units.
    const characters = [...this.#text];
    const units = (offset) => characters.slice(0, offset).join("").length;
    const placed = findings.map((each) => ({ ...each, start: units(each.start), end: units(each.end) }));
    placed.sort((a, b) => a.start - b.start);
    this.#underline(placed);
    // Rewriting a live region makes a screen reader say it again.
    const listed = JSON.stringify(placed);
    if (listed !== this.#listed) this.findings.replaceChildren(...placed.map((each) => this.#row(each)));
    this.#listed = listed;
    this.#setStale(false);
    // The server's refusal of the text that the page came with stands until that is edited.
    if (placed.some((each) => each.severity === "error")) this.textarea.setAttribute("aria-invalid", true);
    else if (this.textarea.value !== this.textarea.defaultValue || this.#hadFindings) this.textarea.removeAttribute("aria-invalid");
    this.#hadFindings = placed.length > 0;
  }

  // With no error, it clears the trouble that had this effect.
  showTrouble(effect, error, retry) {
    const shown = this.trouble.firstChild?.textContent ?? "";
    const sentence = error && `${effect} ${error.message}`;
    if (error ? sentence === shown : !shown.startsWith(effect)) return;
    this.trouble.replaceChildren();
    if (!error) return;
    const again = element("button", { type: "button" }, "Try again");
    again.onclick = () => {
      this.textarea.focus();
      this.trouble.replaceChildren();
      retry();
    };
    this.trouble.append(element("span", {}, sentence));
    if (error.status === 401) this.trouble.append(element("a", { href: urls.signIn, target: "_blank" }, "Sign in again in a new tab"));
    this.trouble.append(again);
  }

  #draw() {
    const text = (this.#text = this.textarea.value);
    const pieces = text.length > MAX_COLOURED ? [text] : tokens(text).map((each) => element("span", { class: `syntax-${each.type}` }, each.text));
    // The last line needs a character to have a height. An empty box is as tall as its placeholder.
    this.colours.replaceChildren(...pieces, "\n");
    this.marks.replaceChildren(text ? "" : this.textarea.placeholder);
    this.#setStale(true);
  }

  // Findings stay in view while the next check runs, but their offsets no longer hold.
  #setStale(isStale) {
    this.findings.classList.toggle("stale", isStale);
    for (const button of this.findings.querySelectorAll("button")) button.setAttribute("aria-disabled", isStale);
  }

  #underline(findings) {
    if (!this.#text) return;
    // A fault at the very end is marked on a space after the text.
    const text = `${this.#text} `;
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

  #row({ severity, message, start, end, fix }) {
    const button = (attributes, label, act) => {
      const made = element("button", { type: "button", ...attributes }, label);
      made.onclick = () => made.getAttribute("aria-disabled") === "true" || act();
      return made;
    };
    const select = () => {
      this.textarea.focus();
      this.textarea.setSelectionRange(start, end);
    };
    const kind = severity === "error" ? "Error" : "Warning";
    const where = button({ class: "editor-where", title: "Select its characters" }, kind, select);
    const row = element("li", { class: `is-${severity}` }, where, " ", element("span", {}, message), " ");
    if (fix?.replacement != null) row.append(button({}, fix.label, () => this.replace(start, end, fix.replacement)));
    // In a new tab, so that what is typed here is not lost.
    else if (fix?.url) row.append(element("a", { href: fix.url, target: "_blank" }, fix.label));
    else if (fix) row.append(element("span", {}, `${fix.label}.`));
    return row;
  }
}
