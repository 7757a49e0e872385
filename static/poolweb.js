// Small comforts for every page. Markup asks for them with data- attributes.
"use strict";
{
  async function copy(button) {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from pages served over plain HTTP.
      button.textContent = "Press Ctrl-C";
    }
  }

  // Signing in from another tab changes the token, which must not cost this tab its typed text.
  function renewCsrfToken(form) {
    const token = poolweb.cookie("poolweb_csrf");
    if (token && form.elements.csrfmiddlewaretoken) form.elements.csrfmiddlewaretoken.value = token;
  }

  function showRefusal() {
    const field = document.querySelector("[aria-invalid=true]");
    field?.focus();
    (field ?? document.querySelector("form [role=alert]"))?.scrollIntoView({ block: "center" });
  }

  // The arrow keys scroll only what has the focus.
  function letKeysScroll() {
    for (const box of document.querySelectorAll(".scroll:not([tabindex]), .output:not([tabindex])")) {
      if (box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight) continue;
      Object.assign(box, { tabIndex: 0, role: "group", ariaLabel: box.matches(".scroll") ? "Table that scrolls" : "Text that scrolls" });
    }
  }

  addEventListener("resize", letKeysScroll);
  document.addEventListener("toggle", letKeysScroll, { capture: true });

  document.addEventListener("click", ({ target }) => {
    if (target.matches("[data-copy]")) copy(target);
    if (target.matches("[data-dismiss]")) target.parentElement.remove();
  });

  // While capturing, so that it comes before htmx reads the form.
  document.addEventListener(
    "submit",
    (event) => {
      const form = event.target;
      renewCsrfToken(form);
      if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
      if ("keepScroll" in form.dataset) sessionStorage.setItem(location.href, scrollY);
    },
    { capture: true },
  );

  document.addEventListener("htmx:afterSettle", ({ detail }) => {
    letKeysScroll();
    if (detail.requestConfig?.verb === "post") showRefusal();
  });

  const scrolled = sessionStorage.getItem(location.href);
  if (scrolled) scrollTo(0, Number(scrolled));
  sessionStorage.removeItem(location.href);
  letKeysScroll();
  showRefusal();
}
