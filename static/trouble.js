// Shows every htmx request that fails, in the server's words.
"use strict";
{
  const FRAGMENT_PATIENCE_MS = 60_000;
  const banner = document.getElementById("trouble");
  // A refresh that works says nothing of an action that failed, so each has its own.
  const troubles = { request: null, refresh: null };

  // For any failed answer. A script that calls fetch uses it too.
  poolweb.sentenceOf = (status, body = "") => {
    if (status === 0) return "The server does not answer.";
    let sentence;
    try {
      sentence = JSON.parse(body).error;
    } catch {
      sentence = new DOMParser().parseFromString(body, "text/html").getElementById("refusal")?.textContent;
    }
    return sentence || `The server answered with error ${status}.`;
  };

  function show() {
    const trouble = troubles.request ?? troubles.refresh;
    if (!banner) return;
    banner.hidden = !trouble;
    if (!trouble) return;
    const sentence = banner.querySelector("span");
    const text = `${trouble.cause} ${trouble.effect}`;
    // Rewriting an alert makes a screen reader say it again.
    if (sentence.textContent !== text) sentence.textContent = text;
    banner.querySelector("a").hidden = trouble.status !== 401;
    banner.querySelector("#trouble-retry").hidden = !trouble.retry;
    banner.querySelector("#trouble-dismiss").hidden = trouble !== troubles.request;
  }

  function failed({ requestConfig: { elt, verb, path }, target, etc }, status, cause) {
    const trouble = { elt, status, cause };
    if (elt.id === "live") {
      troubles.refresh = { ...trouble, effect: "What you see is out of date; still trying." };
    } else if (verb === "get") {
      const retry = () => (elt.isConnected ? htmx.ajax("get", path, { source: elt, target, swap: etc.swapOverride }) : location.reload());
      troubles.request = { ...trouble, effect: "A part of this page did not load.", retry };
    } else {
      const isRefused = status >= 400 && status < 500;
      const effect = isRefused ? "What you typed is still here." : "It may not have been done. What you typed is still here.";
      troubles.request = { ...trouble, effect };
    }
    show();
  }

  function worked({ elt }) {
    const { request } = troubles;
    if (elt.id === "live") troubles.refresh = null;
    else if (request && (request.elt === elt || !request.elt.isConnected)) troubles.request = null;
    if (request?.status === 401) Object.assign(request, { status: null, cause: "You are signed in again, but your last request was refused." });
    show();
  }

  // On the request itself: htmx's events are lost when a refresh has removed the element that asked.
  document.addEventListener("htmx:beforeSend", ({ detail }) => {
    const { xhr, requestConfig } = detail;
    const fail = (cause) => failed(detail, xhr.status, cause ?? poolweb.sentenceOf(xhr.status, xhr.responseText));
    xhr.addEventListener("load", () => (xhr.status < 400 || requestConfig.isShown ? worked(requestConfig) : fail()));
    xhr.addEventListener("error", () => fail());
    xhr.addEventListener("timeout", () => fail("The server took too long to answer."));
  });

  // A page may choose to swap in a refusal itself.
  document.addEventListener("htmx:beforeSwap", ({ detail }) => (detail.requestConfig.isShown = detail.shouldSwap));

  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (detail.verb === "get") detail.timeout ||= FRAGMENT_PATIENCE_MS;
    // Signing in from another tab changes the token.
    const token = poolweb.cookie("poolweb_csrf");
    if (detail.verb === "get" || !token) return;
    detail.headers["X-CSRFToken"] = token;
    if (detail.formData.has("csrfmiddlewaretoken")) detail.formData.set("csrfmiddlewaretoken", token);
  });

  banner?.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    const { retry } = troubles.request;
    troubles.request = null;
    show();
    if (target.id === "trouble-retry") retry();
  });
}
