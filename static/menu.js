// The menu's buttons, and the keys that work on every page.
"use strict";
{
  const root = document.documentElement;
  const themeButtons = document.querySelectorAll("[data-set-theme]");
  const opener = document.getElementById("menu-opener");

  function showTheme(theme) {
    if (root.dataset.theme !== theme) root.dataset.theme = theme;
    for (const button of themeButtons) button.ariaPressed = button.dataset.setTheme === theme;
  }

  // A dialog stays out of the page until it is wanted.
  function open(name) {
    const template = document.getElementById(`${name}-template`);
    if (!document.getElementById(name)) document.body.append(template.content);
    const dialog = document.getElementById(name);
    dialog.showModal();
    dialog.dispatchEvent(new Event("opened", { bubbles: true }));
  }

  document.addEventListener("click", ({ target }) => {
    const { setTheme, opens } = target.closest("button")?.dataset ?? {};
    if (setTheme) {
      poolweb.remember("poolweb_theme", setTheme);
      showTheme(setTheme);
    }
    if (opens) open(opens);
    if (target === opener) opener.ariaExpanded = opener.ariaExpanded !== "true";
    // Its children fill it, so this is its backdrop.
    if (target.matches("dialog.frame")) target.close();
  });

  document.addEventListener("keydown", (event) => {
    const name = { "/": "jump", "?": "keys" }[event.key];
    const isField = event.target.matches("textarea, select, [contenteditable], input:not([type=checkbox], [type=radio])");
    // A dialog that has just closed may still have the focus.
    const isTyping = isField && !event.target.closest("dialog:not([open])");
    const isShortcut = event.metaKey || event.ctrlKey !== event.altKey; // AltGr is both
    if (!name || isTyping || isShortcut || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    open(name);
  });

  // Another tab may have switched.
  document.addEventListener("visibilitychange", () => showTheme(poolweb.cookie("poolweb_theme") ?? root.dataset.theme));
  showTheme(root.dataset.theme);
}
