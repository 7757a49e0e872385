// Batches open in place. The address says which are open, so refreshes and reloads keep them so.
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
}
