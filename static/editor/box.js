// A form field with its findings listed under it.
import { element } from "./dom.js";
import { urls } from "./server.js";

let count = 0;

export class Box {
  #listening = new AbortController();
  #text;
  #listed = "[]";
  #hadFindings = false;

  // The field moves into `holder`, which is `frame` or lies within it.
  constructor(field, frame = element("div", {}), holder = frame) {
    this.field = field;
    this.holder = holder;
    this.id = `editor-${++count}`;
    this.findings = element("ul", { class: "editor-findings", id: `${this.id}-findings`, "aria-live": "polite" });
    this.trouble = element("div", { class: "editor-trouble", "aria-live": "assertive" });
    this.root = element("div", { class: "editor" }, frame, this.findings, this.trouble);

    const hadFocus = document.activeElement === field;
    field.before(this.root);
    holder.append(field);
    if (hadFocus) field.focus();
    const described = field.getAttribute("aria-describedby") ?? "";
    field.setAttribute("aria-describedby", `${this.findings.id} ${described}`.trim());
    this.#text = field.value;
    this.on("input", () => {
      this.#text = field.value;
      this.#setStale(true);
    });
  }

  get isIntact() {
    return this.field.isConnected && this.field.parentElement === this.holder && this.findings.isConnected;
  }

  dispose() {
    this.#listening.abort();
    if (this.root.contains(this.field)) this.root.replaceWith(this.field);
    else this.root.remove();
  }

  on(type, listener) {
    this.field.addEventListener(type, listener, { signal: this.#listening.signal });
  }

  noticeNewText() {
    if (this.field.value !== this.#text) this.field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  replace(start, end, text) {
    this.field.focus();
    this.field.setSelectionRange(start, end);
    // Only execCommand keeps the browser's undo history.
    if (!document.execCommand(text ? "insertText" : "delete", false, text)) {
      this.field.setRangeText(text, start, end, "end");
      this.noticeNewText();
    }
  }

  showFindings(findings) {
    // The server counts code points, and JavaScript counts UTF-16 units.
    const characters = [...this.#text];
    const units = (offset) => characters.slice(0, offset).join("").length;
    const placed = findings.map((each) => ({ ...each, start: units(each.start), end: units(each.end) }));
    placed.sort((a, b) => a.start - b.start);
    this.underline?.(placed);
    // Rewriting a live region makes a screen reader say it again.
    const listed = JSON.stringify(placed);
    if (listed !== this.#listed) this.findings.replaceChildren(...placed.map((each) => this.#row(each)));
    this.#listed = listed;
    this.#setStale(false);
    // The server's refusal of the text that the page came with stands until that is edited.
    if (placed.some((each) => each.severity === "error")) this.field.setAttribute("aria-invalid", true);
    else if (this.field.value !== this.field.defaultValue || this.#hadFindings) this.field.removeAttribute("aria-invalid");
    this.#hadFindings = placed.length > 0;
  }

  // With no error, it clears the trouble that had this effect.
  showTrouble(effect, error, retry) {
    const shown = this.trouble.firstChild?.textContent ?? "";
    const sentence = error && `${effect} ${error.message}`;
    if (error ? sentence === shown : !shown.startsWith(effect)) return;
    this.trouble.replaceChildren();
    if (!error) return;
    const again = element("button", { type: "button" }, "Try again");
    again.onclick = () => {
      this.field.focus();
      this.trouble.replaceChildren();
      retry();
    };
    this.trouble.append(element("span", {}, sentence));
    if (error.status === 401) this.trouble.append(element("a", { href: urls.signIn, target: "_blank" }, "Sign in again in a new tab"));
    this.trouble.append(again);
  }

  // Findings stay in view while the next check runs, but their offsets no longer hold.
  #setStale(isStale) {
    this.findings.classList.toggle("stale", isStale);
    for (const button of this.findings.querySelectorAll("button")) button.setAttribute("aria-disabled", isStale);
  }

  #row({ severity, message, start, end, fix }) {
    const button = (attributes, label, act) => {
      const made = element("button", { type: "button", ...attributes }, label);
      made.onclick = () => made.getAttribute("aria-disabled") === "true" || act();
      return made;
    };
    const select = () => {
      this.field.focus();
      this.field.setSelectionRange?.(start, end);
    };
    const kind = severity === "error" ? "Error" : "Warning";
    const where = button({ class: "editor-where", title: "Select its characters" }, kind, select);
    const row = element("li", { class: `is-${severity}` }, where, " ", element("span", {}, message), " ");
    if (fix?.replacement != null) row.append(button({}, fix.label, () => this.replace(start, end, fix.replacement)));
    // In a new tab, so that what is typed here is not lost.
    else if (fix?.url) row.append(element("a", { href: fix.url, target: "_blank" }, fix.label));
    else if (fix) row.append(element("span", {}, `${fix.label}.`));
    return row;
  }
}
