// Upgrades each <textarea data-editor>. See docs/editor.md.
import { Checker } from "./checker.js";
import { Completion } from "./completion.js";
import { Editor } from "./editor.js";

const editors = new Map(); // by textarea
const checkers = new WeakMap(); // by form for settings, by textarea for a free expression

function upgrade(textarea) {
  const editor = new Editor(textarea);
  const subject = (textarea.dataset.editor === "setting" && textarea.form) || textarea;
  if (!checkers.has(subject)) checkers.set(subject, new Checker(subject, editors));
  editors.set(textarea, editor);
  new Completion(editor);
  editor.on("input", () => checkers.get(subject).soon(editor));
  if (textarea.value.trim()) checkers.get(subject).soon(editor);
}

// A swap may remove a field, or morph away what was built around it.
function upgradeAll() {
  for (const [textarea, editor] of editors) {
    if (editor.isIntact) continue;
    editor.dispose();
    editors.delete(textarea);
  }
  for (const textarea of document.querySelectorAll("textarea[data-editor]")) {
    if (!editors.has(textarea)) upgrade(textarea);
  }
}

document.addEventListener("htmx:afterSettle", upgradeAll);
// Going back restores what was typed, with no input event.
addEventListener("pageshow", () => editors.forEach((editor) => editor.noticeNewText()));
document.addEventListener("reset", () => setTimeout(() => editors.forEach((editor) => editor.noticeNewText())));
upgradeAll();
