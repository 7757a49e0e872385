// The editor's two questions to the server. A failure's message is a sentence for the reader.
export const urls = document.getElementById("editor-script").dataset;

const PATIENCE_MS = 20_000;
let words;

async function ask(url, options = {}) {
  const token = poolweb.cookie("poolweb_csrf") ?? "";
  const headers = { Accept: "application/json", "Content-Type": "application/json", "X-CSRFToken": token };
  const response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const answer = response.ok && (await response.json().catch(() => null));
  if (answer) return answer;
  const sentence = response.ok ? "The server’s answer was cut short." : poolweb.sentenceOf(response.status, await response.text());
  throw Object.assign(new Error(sentence), { status: response.status });
}

export const fetchFindings = (question) => ask(urls.check, { method: "POST", body: JSON.stringify(question) });

// Asked once for the page, and again after a failure.
export function fetchWords() {
  words ??= ask(urls.words).catch((error) => {
    words = undefined;
    throw error;
  });
  return words;
}
