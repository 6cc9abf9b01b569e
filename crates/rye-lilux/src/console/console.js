// Keeps the console's pages up to date, and proves that a form was sent from one of them.

const PULSE_MS = 1000;

// A browser sends a cookie to every port of this machine. What it stores stays with this one, so forms need that too.
if (location.hash.startsWith("#key=")) {
  localStorage.setItem("key", location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || form.querySelector("[name=once]")) return;
  // The server does the same form's work once, however often it arrives.
  const fields = { key: localStorage.getItem("key") ?? "", once: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  for (const [name, value] of Object.entries(fields)) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
});

/**
 * Nothing may move under the pointer while a person is about to approve. So a question that has closed keeps its
 * place, and a new one goes last.
 * @param {Element} region
 * @param {Element} fresh
 */
function extend(region, fresh) {
  const ids = new Set([...fresh.children].map((card) => card.id));
  for (const card of region.querySelectorAll(":scope > :not(.closed)")) {
    if (ids.has(card.id)) continue;
    if (card.matches(".empty")) card.remove();
    card.classList.add("closed");
    card.querySelectorAll("button").forEach((button) => (button.disabled = true));
    card.querySelector(".if-closed")?.removeAttribute("hidden");
  }
  for (const card of [...fresh.children]) {
    const known = document.getElementById(card.id);
    if (known?.matches(".closed")) known.replaceWith(card);
    else if (!known && !(card.matches(".empty") && region.children.length)) region.append(card);
  }
}

/**
 * @param {Element} region
 * @param {Element} fresh
 */
function replace(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement?.closest("[id]") : null;
  for (const open of region.querySelectorAll("details[open][id]")) {
    fresh.querySelector(`#${CSS.escape(open.id)}`)?.setAttribute("open", "");
  }
  if (region.innerHTML === fresh.innerHTML) return;
  region.replaceChildren(...fresh.childNodes);
  const control = focused && document.getElementById(focused.id)?.querySelector("summary, a, button");
  if (control instanceof HTMLElement) control.focus({ preventScroll: true });
}

/** @type {Record<string, string>} */
let seen = JSON.parse(document.querySelector("[data-pulse]")?.getAttribute("data-pulse") ?? "{}");

async function refresh() {
  const now = await (await fetch("/pulse")).json();
  const waiting = now.waiting || "";
  document.querySelectorAll(".count").forEach((count) => (count.textContent = waiting));
  document.title = (waiting && `(${waiting}) `) + document.title.replace(/^\(\d+\) /, "");
  if (document.querySelector("#live:not(:checked)")) return;
  const hasChanged = (/** @type {string} */ topic) => now[topic] !== seen[topic];
  const stale = [...document.querySelectorAll("[data-live]")].filter((region) =>
    region.getAttribute("data-live")?.split(" ").some(hasChanged),
  );
  if (stale.length) {
    const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    for (const region of stale) {
      const fresh = page.getElementById(region.id);
      if (fresh) (region.hasAttribute("data-steady") ? extend : replace)(region, fresh);
    }
  }
  seen = now;
}

async function beat() {
  const isReachable = await refresh().then(
    () => true,
    () => false,
  );
  document.getElementById("stopped")?.toggleAttribute("hidden", isReachable);
  setTimeout(beat, PULSE_MS);
}

if (document.querySelector("[data-pulse]")) setTimeout(beat, PULSE_MS / 4);
