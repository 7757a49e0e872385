// Keeps #live fresh, says how old it is, and shows every request that fails.
"use strict";
{
  const REFRESH_MS = 3000;
  const live = document.getElementById("live");
  const freshness = document.getElementById("freshness");
  const trouble = document.getElementById("trouble");
  let freshAt = Date.now();

  // What the reader has opened, ticked or typed is theirs, not the server's.
  Idiomorph.defaults.ignoreActiveValue = true;
  Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name, element) =>
    name !== "open" && name !== "checked" && !(name === "value" && isTypedInto(element));

  function isTypedInto(element) {
    return element.matches("textarea, input:not([type=hidden], [type=checkbox], [type=radio])");
  }

  function isSelectingText() {
    const selection = getSelection();
    return !selection.isCollapsed && selection.containsNode(live, true);
  }

  function refresh() {
    if (!document.hidden && !isSelectingText()) htmx.trigger(live, "refresh");
  }

  function showAge() {
    const seconds = Math.floor((Date.now() - freshAt) / 1000);
    const age = seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`;
    const pause = isSelectingText() ? ", paused while text is selected" : "";
    freshness.textContent = `Updated ${seconds < 5 ? "just now" : `${age} ago`}${pause}`;
  }

  function showTrouble(status, isRefresh) {
    const causes = {
      0: "The server does not answer.",
      401: "Your sign-in has expired.",
      403: "The server refused: you lack the right, or this page needs reloading.",
      404: "What this page showed no longer exists.",
    };
    const cause = causes[status] ?? `The server answered with error ${status}.`;
    const effect = isRefresh
      ? "What you see is out of date; still trying."
      : "What you typed is still here, and it is safe to send again.";
    const sentence = trouble.querySelector("span");
    // Rewriting an alert makes a screen reader say it again.
    if (sentence.textContent !== `${cause} ${effect}`) sentence.textContent = `${cause} ${effect}`;
    trouble.querySelector("a").hidden = status !== 401;
    trouble.hidden = false;
  }

  document.addEventListener("htmx:afterRequest", ({ detail }) => {
    const isRefresh = detail.requestConfig.elt === live;
    if (!detail.successful) return showTrouble(detail.xhr.status, isRefresh);
    trouble.hidden = true;
    if (isRefresh) {
      freshAt = Date.now();
      showAge();
    }
  });

  if (live) {
    showAge();
    setInterval(showAge, 1000);
    setInterval(refresh, REFRESH_MS);
    document.addEventListener("visibilitychange", refresh);
  }
}
