// The list of suggestions under the caret. Tab is never taken, so it always leaves the field.
import { element } from "./dom.js";
import { fetchWords } from "./server.js";
import { suggestions } from "./suggestions.js";

export class Completion {
  #offer = null;
  #chosen = 0;
  #turn = 0;
  #isInserting = false;

  constructor(editor) {
    this.editor = editor;
    this.list = element("ul", { id: `${editor.id}-options`, role: "listbox", "aria-label": "Suggestions", tabindex: -1 });
    this.about = element("div", { class: "editor-about", "aria-hidden": true });
    this.popup = element("div", { class: "editor-popup", hidden: "" }, this.list, this.about);
    editor.root.append(this.popup);
    editor.textarea.setAttribute("aria-autocomplete", "list");
    editor.textarea.setAttribute("aria-controls", this.list.id);

    editor.on("input", ({ inputType = "", data }) => {
      const isKey = inputType === "insertCompositionText" || (inputType === "insertText" && data?.length === 1);
      const isTyping = isKey || (this.#offer && inputType.startsWith("delete"));
      if (isTyping && !this.#isInserting && editor.textarea.matches(":focus")) this.#open(false);
      else this.#close();
    });
    editor.on("keydown", (event) => this.#takesKey(event) && event.preventDefault());
    for (const type of ["blur", "click"]) editor.on(type, () => this.#close());
    this.popup.onmousedown = (event) => event.preventDefault(); // keeps the focus in the field
  }

  #takesKey({ key, ctrlKey, altKey, metaKey, shiftKey, isComposing }) {
    if (isComposing) return false;
    if ((ctrlKey && key === " ") || (altKey && key === "ArrowDown")) {
      this.#open(true);
      return true;
    }
    const act = {
      ArrowDown: () => this.#choose(this.#chosen + 1),
      ArrowUp: () => this.#choose(this.#chosen - 1),
      Enter: () => this.#accept(this.#chosen),
      Escape: () => this.#close(),
    }[key];
    if (act && this.#offer && !(ctrlKey || altKey || metaKey || shiftKey)) {
      act();
      return true;
    }
    if (act || /^(?:Arrow|Page|Home|End)/.test(key)) this.#close();
    return false;
  }

  async #open(isAsked) {
    const { editor } = this;
    const turn = ++this.#turn;
    const words = await fetchWords().catch((error) => ({ error }));
    editor.showTrouble("No suggestions.", words.error, () => this.#open(true));
    if (words.error || turn !== this.#turn) return;
    const { value, selectionEnd, dataset, name } = editor.textarea;
    const isJobRule = words.jobRules.some((start) => name.toUpperCase().startsWith(start));
    const my = dataset.editor === "job" || isJobRule ? "job" : "slot";
    const offer = suggestions(value, selectionEnd, my, words, isAsked);
    if (!offer?.options.length) return this.#close();
    this.#offer = offer;
    this.list.replaceChildren(...offer.options.map((option, index) => this.#row(option, index)));
    this.popup.hidden = false;
    this.#place(editor.rectangleAt(offer.start));
    this.#choose(0);
  }

  #row({ text, note, about }, index) {
    const attributes = { id: `${this.list.id}-${index}`, role: "option", "aria-description": about ?? "" };
    const row = element("li", attributes, element("code", {}, text), " ", element("small", {}, note));
    row.onclick = () => this.#accept(index);
    return row;
  }

  #place(caret) {
    const frame = this.editor.root.getBoundingClientRect();
    const left = Math.min(caret.left - frame.left, frame.width - this.popup.offsetWidth);
    this.popup.style.left = `${Math.max(0, left)}px`;
    this.popup.style.top = `${caret.bottom - frame.top + 3}px`;
  }

  #choose(index) {
    const rows = [...this.list.children];
    this.#chosen = (index + rows.length) % rows.length;
    rows.forEach((row, at) => row.setAttribute("aria-selected", at === this.#chosen));
    rows[this.#chosen].scrollIntoView({ block: "nearest" });
    this.about.textContent = this.#offer.options[this.#chosen].about ?? "";
    this.editor.textarea.setAttribute("aria-activedescendant", rows[this.#chosen].id);
  }

  #accept(index) {
    const { start, end, options } = this.#offer;
    const { text } = options[index];
    const hasBracket = text.endsWith("(") && this.editor.textarea.value[end] === "(";
    this.#isInserting = true;
    this.editor.replace(start, end + hasBracket, text);
    this.#isInserting = false;
    this.#close();
    if (text.endsWith(".")) this.#open(false);
  }

  #close() {
    this.#turn++;
    this.#offer = null;
    this.popup.hidden = true;
    this.editor.textarea.removeAttribute("aria-activedescendant");
  }
}
