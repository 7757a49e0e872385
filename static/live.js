// Keeps #live fresh without disturbing its reader, and says how old it is.
"use strict";
{
  const REFRESH_MS = 3000;
  const LONGEST_PAUSE_MS = 30_000;
  const STALE_SECONDS = 20;
  // A page keeps the server busy for at most a fifth of the time.
  const REST_PER_WORK = 4;
  const SCROLLERS = ".scroll, .output";
  const live = document.getElementById("live");
  const freshness = document.getElementById("freshness");
  let freshAt = Date.now();
  let pause = REFRESH_MS;
  let timer;
  let scrolled = new Map();

  // What the reader has opened, ticked, chosen or typed is theirs, not the server's.
  Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name, element) => {
    if (name === "open" || name === "checked") return false;
    if (name === "value") return !isTypedInto(element);
    if (name === "selected") return !(live?.contains(element) && isChosenIn(element.closest("select")));
    return !(element.matches(SCROLLERS) && ["tabindex", "role", "aria-label"].includes(name));
  };

  // A job's analysis is loaded apart, and a cell that is being edited keeps its text and errors.
  Idiomorph.defaults.callbacks.beforeNodeMorphed = (shown, fresh) => !(shown.matches?.(".why, .editing") && shown.id === fresh.id);

  function isTypedInto(element) {
    if (!element.matches("textarea, input:not([type=hidden], [type=checkbox], [type=radio])")) return false;
    return !live?.contains(element) || element === document.activeElement || element.value !== element.defaultValue;
  }

  function isChosenIn(select) {
    if (!select) return false;
    const sent = select.querySelector("option[selected]") ?? select.options[0];
    return select === document.activeElement || !sent?.selected;
  }

  function isSelectingText() {
    const selection = getSelection();
    return !selection.isCollapsed && selection.containsNode(live, true);
  }

  // Named by their place, since a morph may make them anew.
  function scrollers() {
    return [...live.querySelectorAll(SCROLLERS)].map((box) => {
      const anchor = box.closest("[id]");
      return [`${anchor.id} ${[...anchor.querySelectorAll(SCROLLERS)].indexOf(box)}`, box];
    });
  }

  function refresh() {
    refreshLater();
    if (!document.hidden && !isSelectingText()) htmx.trigger(live, "refresh");
  }

  function refreshLater() {
    clearTimeout(timer);
    timer = setTimeout(refresh, pause);
  }

  function showAge() {
    const seconds = Math.floor((Date.now() - freshAt) / 1000);
    const isStale = seconds >= STALE_SECONDS;
    const age = seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
    const why = isSelectingText() ? ", paused while text is selected" : "";
    const text = `${isStale ? "Out of date: updated" : "Updated"} ${seconds < 5 ? "just now" : `${age} ago`}${why}`;
    if (freshness.textContent !== text) freshness.textContent = text;
    freshness.classList.toggle("stale", isStale);
  }

  // The next refresh is timed from the end of this one.
  function pace({ detail: { xhr } }) {
    const askedAt = Date.now();
    xhr.addEventListener("loadend", () => {
      const hasWorked = xhr.status >= 200 && xhr.status < 400;
      const wanted = hasWorked ? REST_PER_WORK * (Date.now() - askedAt) : 2 * pause;
      pause = Math.min(Math.max(wanted, REFRESH_MS), LONGEST_PAUSE_MS);
      refreshLater();
    });
  }

  function beforeSwap({ detail }) {
    if (isSelectingText()) detail.shouldSwap = false;
    scrolled = new Map(scrollers().map(([name, box]) => [name, { left: box.scrollLeft, top: box.scrollTop }]));
  }

  function afterSwap() {
    for (const [name, box] of scrollers()) {
      const was = scrolled.get(name);
      if (was && (was.left !== box.scrollLeft || was.top !== box.scrollTop)) box.scrollTo(was);
    }
    freshAt = Date.now();
    showAge();
  }

  if (live) {
    const onRefresh = (name, handle) =>
      live.addEventListener(name, (event) => event.detail.requestConfig?.elt === live && handle(event));
    onRefresh("htmx:beforeSend", pace);
    onRefresh("htmx:beforeSwap", beforeSwap);
    onRefresh("htmx:afterSwap", afterSwap);
    document.addEventListener("visibilitychange", refresh);
    addEventListener("online", refresh);
    setInterval(showAge, 1000);
    showAge();
    refreshLater();
  }
}
