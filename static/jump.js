// The jump box: a combobox whose options come from the server.
"use strict";
{
  const PAUSE_MS = 120;
  const PATIENCE_MS = 15_000;
  const part = (name) => document.getElementById(`jump-${name}`);
  let timer;
  let asking;
  let places = [];
  let placesFor; // the text that found them
  let chosen = 0;
  let goesWhenFound = false;

  async function fetchPlaces(text, signal) {
    const url = `${part("text").dataset.url}?${new URLSearchParams({ q: text })}`;
    const response = await fetch(url, { headers: { Accept: "application/json" }, signal }).catch(() => null);
    const body = await response?.text().catch(() => "");
    if (response?.ok && body) return { items: JSON.parse(body).items };
    return { items: [], error: poolweb.sentenceOf(body ? response.status : 0, body) };
  }

  async function search() {
    clearTimeout(timer);
    asking?.abort();
    const mine = (asking = new AbortController());
    const text = part("text").value;
    const { items, error } = await fetchPlaces(text, AbortSignal.any([mine.signal, AbortSignal.timeout(PATIENCE_MS)]));
    if (mine.signal.aborted) return;
    [places, placesFor] = [items, error ? undefined : text];
    part("places").replaceChildren(...places.map(option));
    part("places").hidden = !places.length;
    part("text").ariaExpanded = places.length > 0;
    part("note").textContent = error ?? `${places.length} place${places.length === 1 ? "" : "s"}. Arrows choose, Enter goes.`;
    part("note").classList.toggle("error", Boolean(error));
    choose(0);
    if (goesWhenFound) go();
  }

  function option({ label, kind, url }, at) {
    const link = Object.assign(document.createElement("a"), { id: `jump-place-${at}`, href: url, role: "option", tabIndex: -1 });
    const piece = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
    link.append(piece("span", label), " ", piece("small", kind));
    return link;
  }

  function choose(at) {
    const options = [...part("places").children];
    chosen = (at + options.length) % options.length;
    options.forEach((each, place) => (each.ariaSelected = place === chosen));
    part("text").setAttribute("aria-activedescendant", options[chosen]?.id ?? "");
    options[chosen]?.scrollIntoView({ block: "nearest" });
  }

  function go() {
    goesWhenFound = false;
    if (places.length && document.getElementById("jump").open) location.assign(places[chosen].url);
  }

  document.addEventListener("opened", ({ target }) => {
    if (target.id !== "jump") return;
    goesWhenFound = false;
    part("text").select();
    search();
  });

  document.addEventListener("input", ({ target }) => {
    if (target.id !== "jump-text") return;
    goesWhenFound = false;
    clearTimeout(timer);
    timer = setTimeout(search, PAUSE_MS);
  });

  document.addEventListener("keydown", (event) => {
    if (event.target.id !== "jump-text" || event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      choose(chosen + step);
    } else if (event.key === "Enter") {
      // A quick typist presses Enter before the answer is here.
      goesWhenFound = true;
      placesFor === event.target.value ? go() : search();
    }
  });
}
