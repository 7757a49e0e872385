// The analysis of a waiting job is loaded apart. A refresh holds only its placeholder.
"use strict";
{
  const { callbacks } = Idiomorph.defaults;
  const otherwise = callbacks.beforeNodeMorphed;
  callbacks.beforeNodeMorphed = (shown, fresh) =>
    shown.classList?.contains("why") && shown.id === fresh.id ? false : otherwise(shown, fresh);
}
