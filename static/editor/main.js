// Upgrades each field that has data-editor. parts/editor_head.html loads this, and needs `pool`.
// data-editor="slot" or "job" is a free expression, with that side as MY. data-editor="setting" is
// the setting of the field's name, in a <form data-editor-form data-machine data-group data-slot>.
// Only prism-code-editor's tokenizer is used: its widget would replace the form's field, and its
// list of completions needs inline styles.
import { Box } from "./box.js";
import { Checker } from "./checker.js";
import { Completion } from "./completion.js";
import { Editor } from "./editor.js";

const editors = new Map(); // by field
const checkers = new WeakMap(); // by form for settings, by field for a free expression

function upgrade(field) {
  const editor = field instanceof HTMLTextAreaElement ? new Editor(field) : new Box(field);
  const subject = (field.dataset.editor === "setting" && field.form) || field;
  if (!checkers.has(subject)) checkers.set(subject, new Checker(subject, editors));
  editors.set(field, editor);
  if (editor instanceof Editor) new Completion(editor);
  editor.on("input", () => checkers.get(subject).soon(editor));
  if (field.value.trim()) checkers.get(subject).soon(editor);
}

// A swap may remove a field, or morph away what was built around it.
function upgradeAll() {
  for (const [field, editor] of editors) {
    if (editor.isIntact) continue;
    editor.dispose();
    editors.delete(field);
  }
  for (const field of document.querySelectorAll("[data-editor]")) {
    if (!editors.has(field)) upgrade(field);
  }
}

document.addEventListener("htmx:afterSettle", upgradeAll);
// Going back restores what was typed, with no input event.
addEventListener("pageshow", () => editors.forEach((editor) => editor.noticeNewText()));
document.addEventListener("reset", () => setTimeout(() => editors.forEach((editor) => editor.noticeNewText())));
upgradeAll();
