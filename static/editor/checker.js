// Asks for the findings of a form's settings, or of one free expression, when typing pauses.
import { fetchFindings } from "./server.js";

const PAUSE_MS = 350;

export class Checker {
  #timer;
  #edits = 0;
  #isAsking = false;
  #edited;

  constructor(subject, editors) {
    this.subject = subject;
    this.editors = editors;
  }

  soon(editor = this.#edited) {
    this.#edits++;
    this.#edited = editor;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(), PAUSE_MS);
  }

  // One question at a time, so that a slow server is not buried.
  async #check() {
    if (this.#isAsking) return;
    const edits = this.#edits;
    const isForm = this.subject instanceof HTMLFormElement;
    const fields = isForm ? [...this.subject.querySelectorAll("[data-editor=setting]")] : [this.subject];
    const question = {
      kind: isForm ? "setting" : this.subject.dataset.editor,
      texts: Object.fromEntries(fields.map((each) => [each.name, each.value.toWellFormed?.() ?? each.value])),
      machine: this.subject.getAttribute("data-machine") ?? "",
      group: this.subject.getAttribute("data-group") ?? "",
      slot: this.subject.getAttribute("data-slot") || null,
    };
    this.#isAsking = true;
    const { findings, error } = await fetchFindings(question).catch((error) => ({ error }));
    this.#isAsking = false;
    if (edits !== this.#edits) return this.soon(this.#edited);
    for (const field of fields) {
      const editor = this.editors.get(field);
      editor?.showFindings(findings?.[field.name] ?? []);
      editor?.showTrouble("Not checked.", editor === this.#edited && error, () => this.soon(editor));
    }
  }
}
