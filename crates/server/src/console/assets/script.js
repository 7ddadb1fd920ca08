// Conveniences only: every page works without this file.

const REFRESH_MS = 2000;

// Asks for the page again, and swaps in the parts that changed. What a person is typing is in none of them.
async function refresh() {
  const response = await fetch(location.href);
  // Signed out. A reload asks for the key, but would lose a note.
  if (response.redirected && !document.querySelector("textarea")?.value) location.reload();
  if (response.redirected) return;
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement.id;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next && !next.isEqualNode(part)) part.replaceWith(next);
  }
  if (document.activeElement === document.body) document.getElementById(focused)?.focus({ preventScroll: true });
}

function warnOfStalePage() {
  const warning = Object.assign(document.createElement("p"), { className: "notice wait", id: "stale" });
  warning.textContent = "Assent cannot be reached, so this page may be out of date. Trying again.";
  if (!document.getElementById("stale")) document.getElementById("banners").append(warning);
}

async function watch() {
  while (document.querySelector("[data-watch]")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden) await refresh().catch(warnOfStalePage);
  }
}

function enhanceEditor(source, gutter) {
  const links = [...document.querySelectorAll("[data-line]")];
  // Errors come first, and win a line that also has a warning.
  const tones = new Map(links.toReversed().map((link) => [Number(link.dataset.line), link.closest("li").className]));
  let count = 0;
  const number = () => {
    const lines = source.value.split("\n").length;
    if (lines === count) return;
    // Once lines have moved, the marks would point at the wrong ones.
    if (count) tones.clear();
    count = lines;
    gutter.replaceChildren();
    for (let line = 1; line <= count; line++) {
      const mark = () => Object.assign(document.createElement("span"), { className: tones.get(line), innerText: line });
      gutter.append(tones.has(line) ? mark() : line, "\n");
    }
    gutter.normalize();
  };
  const reveal = (line) => (source.scrollTop = (line - 4) * parseFloat(getComputedStyle(source).lineHeight));
  number();
  source.addEventListener("input", number);
  source.addEventListener("scroll", () => (gutter.scrollTop = source.scrollTop));
  if (links.length) reveal(links[0].dataset.line);
  for (const link of links) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const [line, column] = [Number(link.dataset.line), Number(link.dataset.column)];
      const lines = source.value.split("\n", line);
      const start = [...lines.pop()].slice(0, column - 1).join("");
      const place = [...lines, start].join("\n").length;
      source.focus();
      source.setSelectionRange(place, place);
      reveal(line);
    });
  }

  let isSending = false;
  source.form.addEventListener("submit", () => (isSending = true));
  addEventListener("beforeunload", (event) => {
    if (!isSending && (source.value !== source.defaultValue || "unpublished" in source.dataset)) event.preventDefault();
  });
}

// With its version in the address, the editor comes back as it was, and the browser may restore the typed draft.
function pinVersion(version) {
  const address = new URL(location);
  address.searchParams.set("base", version);
  history.replaceState(null, "", address);
  document.getElementById("source").removeAttribute("autocomplete");
}

const pin = document.querySelector("[data-pin]");
if (pin) pinVersion(pin.dataset.pin);
// A reload or a bookmark has no draft to keep, so it starts from the live version.
const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
if (document.querySelector("[data-outdated]") && !cameBack) location.replace(location.pathname);

const gutter = document.querySelector(".gutter");
if (gutter) enhanceEditor(document.getElementById("source"), gutter);

for (const button of document.querySelectorAll("[data-copy]")) {
  // Browsers offer the clipboard only under https and on localhost.
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);

watch();
