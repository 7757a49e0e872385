// The job list: rows are ticked, and batches open in place.
// The address says which are open, so refreshes and reloads keep them so.
"use strict";
{
  const list = document.getElementById("live") ?? document.getElementById("results");
  const here = () => location.pathname + location.search;
  let askedFor = here();

  list.addEventListener("click", (event) => {
    const opener = event.target.closest("a.opener");
    if (!opener || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.replaceState(history.state, "", opener.href);
    for (const back of document.querySelectorAll("input[name=back]")) back.value = here();
    load();
  });

  function load() {
    if (list.id === "live") htmx.trigger(list, "refresh");
    else htmx.ajax("GET", here(), { source: list, target: list, swap: "morph:innerHTML" });
  }

  list.addEventListener("htmx:configRequest", ({ detail }) => {
    detail.path = askedFor = here();
  });

  // A click during a refresh is dropped, so ask again.
  list.addEventListener("htmx:afterRequest", () => askedFor !== here() && setTimeout(load));

  // Empty fields would only clutter the address.
  document.getElementById("job-search").addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value.trim()) formData.delete(name);
  });

  const tickBoxes = () => [...document.querySelectorAll("input[form=ticked-jobs]")];

  function countTicks() {
    const all = document.getElementById("tick-all");
    if (!all) return;
    const ticked = tickBoxes().filter((box) => box.checked).length;
    all.checked = ticked > 0 && ticked === tickBoxes().length;
    all.indeterminate = ticked > 0 && !all.checked;
    document.getElementById("ticked-count").textContent = `${ticked} selected`;
  }

  document.addEventListener("change", ({ target }) => {
    if (target.id === "tick-all") for (const box of tickBoxes()) box.checked = target.checked;
    countTicks();
  });
  document.addEventListener("htmx:afterSettle", countTicks);
  countTicks();
}
