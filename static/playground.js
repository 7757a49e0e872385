// Tells the editor which side is MY, and evaluates on Ctrl-Enter.
"use strict";
{
  const form = document.getElementById("playground");
  const { expr, side } = form.elements;

  function followSide() {
    if (!side.value || expr.dataset.editor === side.value) return;
    expr.dataset.editor = side.value;
    expr.dispatchEvent(new Event("input"));
  }

  form.addEventListener("change", followSide);
  addEventListener("pageshow", followSide);
  expr.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  });
}
