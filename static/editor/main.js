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

// A plain box or a switch can change what is found in the expressions beside it.
document.addEventListener("input", ({ target }) => {
  if (target.matches(":is(input, select)[data-editor]")) checkers.get(target.form)?.soon();
});
document.addEventListener("htmx:afterSettle", upgradeAll);
// Going back restores what was typed, with no input event.
addEventListener("pageshow", () => editors.forEach((editor) => editor.noticeNewText()));
document.addEventListener("reset", () => setTimeout(() => editors.forEach((editor) => editor.noticeNewText())));
upgradeAll();
