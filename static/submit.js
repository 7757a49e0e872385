// Keeps the submit page's form, file and review in step. The server does the merging.
// An answer is used only if nothing was edited since it was asked for; otherwise it is asked again.
const STEP_PAUSE_MS = 200;
const REVIEW_PAUSE_MS = 600;
const MAX_REVIEWED_BYTES = 2 ** 20;
const FIELDS = ["kind", "program", "path", "arguments", "count", "scope", "cores", "memory", "priority",
  "batch_name", "platform", "requirements", "notification", "hold", "file"];

const form = document.getElementById("submit");
const byId = (id) => document.getElementById(id);
const controls = (name) => [...form.querySelectorAll(`[name=${name}]`)];
const control = (name) => controls(name)[0];
let edits = 0;
let isApplying = false;
let latest;
let sentAt; // the number of edits when the form itself was last sent

// Returns a function that asks after a pause, one question at a time.
function asker(pause, ask, apply) {
  let timer;
  let isAsking = false;
  async function run() {
    if (isAsking) return soon();
    const seen = edits;
    isAsking = true;
    const answer = await ask().catch((error) => error);
    isAsking = false;
    if (seen === edits) apply(answer);
  }
  function soon() {
    clearTimeout(timer);
    timer = setTimeout(run, pause);
  }
  return soon;
}

async function post(url, body) {
  body.set("csrfmiddlewaretoken", poolweb.cookie("poolweb_csrf") ?? "");
  const response = await fetch(url, { method: "POST", body, headers: { "HX-Request": "true" }, signal: AbortSignal.timeout(30_000) })
    .catch(() => Promise.reject(new Error(poolweb.sentenceOf(0))));
  if (response.status === 401) throw new Error("Your sign-in has expired. Sign in again in a new tab.");
  if (!response.ok) throw new Error(poolweb.sentenceOf(response.status, await response.text()));
  return response;
}

async function askForStep() {
  const body = new FormData(form);
  for (const name of ["program", "inputs", "script"]) body.delete(name);
  return (await post(form.dataset.inStep, body)).json();
}

async function askForReview() {
  const body = new FormData(form);
  const bytes = [...body.values()].reduce((sum, each) => sum + (each.size ?? 0), 0);
  if (bytes > MAX_REVIEWED_BYTES) throw new Error("These files are too large to review as you type. Press Preview.");
  if (!byId("review") && control("kind").checked && !control("script").value && !bytes && !location.search) return "";
  return (await post(form.dataset.review + location.search, body)).text();
}

const stepSoon = asker(STEP_PAUSE_MS, askForStep, (answer) => {
  const failed = answer instanceof Error;
  byId("out-of-step").textContent = failed ? `${answer.message} The form and the file may differ for now; nothing typed is lost.` : "";
  if (failed) return void setTimeout(stepSoon, 5000);
  latest = answer;
  isApplying = true;
  setText(control("text"), answer.text);
  control("shown").value = answer.shown;
  control("file").value = "";
  for (const [name, value] of Object.entries(answer.values)) controls(name).forEach((each) => setValue(each, value));
  isApplying = false;
  showLocks();
  if (sentAt === edits) return;
  for (const name of [...FIELDS, "text"]) showError(name, answer.errors[name]);
  reviewSoon();
});

const reviewSoon = asker(REVIEW_PAUSE_MS, askForReview, (answer) => {
  if (sentAt === edits) return;
  if (!(answer instanceof Error)) return void (byId("live-review").innerHTML = answer);
  byId("live-review").replaceChildren(Object.assign(document.createElement("p"), { className: "help", textContent: answer.message }));
});

// Replaces only what differs, so that a caret elsewhere stays where it is.
function setText(box, text) {
  const old = box.value;
  if (old === text) return;
  const shortest = Math.min(old.length, text.length);
  let head = 0;
  let tail = 0;
  while (head < shortest && old[head] === text[head]) head++;
  while (tail < shortest - head && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  box.setRangeText(text.slice(head, text.length - tail), head, old.length - tail, "preserve");
}

function setValue(input, value) {
  if (input.type === "radio") input.checked = input.value === value;
  else if (input.type === "checkbox") input.checked = value !== "";
  else input.value = value;
  // For the expression editor, which draws its own copy.
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

function showLocks() {
  for (const name of FIELDS) for (const each of controls(name)) each.disabled = latest.locked.includes(name);
  byId("beyond").innerHTML = latest.beyond;
}

function showError(name, message) {
  const input = control(name);
  if (!byId(`field-${name}`) || input.dataset.editor) return;
  byId(`id_${name}_error`)?.remove();
  if (!message) return input.removeAttribute("aria-invalid");
  input.setAttribute("aria-invalid", true);
  input.setAttribute("aria-describedby", `id_${name}_error id_${name}_helptext`);
  input.after(Object.assign(document.createElement("p"), { className: "error", id: `id_${name}_error`, textContent: message }));
}

form.addEventListener("input", ({ target }) => {
  if (isApplying || target.closest("#saving")) return;
  if (target.name === "program") control("program_name").value = target.files[0]?.name ?? "";
  if (target.name === "text" || FIELDS.includes(target.name)) control("edited_last").value = target.name;
  edits++;
  stepSoon();
});

// Enter in the template's name must not submit jobs.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("#saving input")) return;
  event.preventDefault();
  byId("save").click();
});

// A refusal or a preview stands until the next edit.
form.addEventListener("htmx:beforeRequest", () => (sentAt = edits));
form.addEventListener("htmx:afterSettle", () => {
  if (latest) showLocks();
  if (sentAt !== edits) stepSoon();
});

// Going back restores what was typed, with no input event.
addEventListener("pageshow", stepSoon);
