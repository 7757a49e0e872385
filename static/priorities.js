// Cells that are being edited keep their text and their errors through a refresh.
"use strict";
{
  const { callbacks } = Idiomorph.defaults;
  const otherwise = callbacks.beforeNodeMorphed;
  callbacks.beforeNodeMorphed = (shown, fresh) =>
    shown.classList?.contains("editing") && shown.id === fresh.id ? false : otherwise(shown, fresh);

  // Not `autofocus`, to which htmx would go back at every refresh.
  document.querySelector(".editing [data-focus]")?.focus();
}
