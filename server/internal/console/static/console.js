// @ts-check
// Keeps a page up to date, filters as you type, and remembers which machines are ticked. All else is plain forms.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @param {string} id @param {boolean} isShown */
const show = (id, isShown) => document.getElementById(id)?.toggleAttribute("hidden", !isShown);

/**
 * Two nodes of one kind stand for the same thing in two versions of a page. (A form's `id` would be its input of that name.)
 * @param {Node} node
 */
const kindOf = (node) => node.nodeName + (node instanceof HTMLElement ? ` ${node.getAttribute("id")} ${node.dataset.key}` : "");

/**
 * Makes a node look like its next version. It keeps every element that it can, and so their focus, ticks and typed text.
 * @param {Node} node @param {Node} next
 */
function morph(node, next) {
  if (!(node instanceof Element && next instanceof Element)) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep")) return;
  for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  const unused = Map.groupBy(node.childNodes, kindOf);
  const children = [...next.childNodes].map((wanted) => {
    const existing = unused.get(kindOf(wanted))?.shift();
    if (existing) morph(existing, wanted);
    return existing ?? wanted;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  children.forEach((child, i) => {
    if (node.childNodes[i] !== child) node.insertBefore(child, node.childNodes[i] ?? null);
  });
}

let isFetching = false;
let isOutdated = false;

/** Fetches the page again. Calls that come meanwhile lead to one more fetch. */
async function refresh() {
  isOutdated = true;
  if (isFetching) return;
  isFetching = true;
  try {
    while (isOutdated) {
      isOutdated = false;
      await fetchPage();
    }
  } catch {
    show("lost", true);
  } finally {
    isFetching = false;
  }
}

async function fetchPage() {
  const address = location.href;
  const response = await fetch(address, { signal: AbortSignal.timeout(20_000) });
  const next = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (response.status >= 500 || !next) throw new Error(response.statusText);
  show("signed-out", response.redirected);
  if (response.redirected) document.querySelector("#signed-out a")?.setAttribute("href", response.url); // it leads back here
  show("lost", !response.redirected && events?.readyState === EventSource.CLOSED);
  if (response.redirected || address !== location.href) return;

  const focused = document.activeElement;
  morph(main, next);
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  showSelection();
}

/** @type {EventSource | undefined} */
let events;
let retry = 0;

/** Listens while the tab is visible. A browser has only a few connections to one host. */
function listen() {
  events?.close();
  clearTimeout(retry);
  if (document.hidden) return;
  /** @param {number} seconds */
  const listenAgainIn = (seconds) => {
    clearTimeout(retry);
    retry = setTimeout(() => {
      show("lost", Boolean(document.getElementById("signed-out")?.hidden));
      listen();
    }, seconds * 1000);
  };
  const longestSilence = 35; // the daemon sends an event every 15 seconds
  listenAgainIn(longestSilence);
  events = new EventSource("/ui/events");
  events.onmessage = () => {
    listenAgainIn(longestSilence);
    refresh();
  };
  events.onerror = () => {
    events?.close();
    listenAgainIn(2);
    refresh(); // it tells an ended session from a lost connection
  };
}

/** The ids of the ticked machines, including those on other pages of the list. @type {Set<string>} */
const ticked = new Set(history.state?.ticked);

const selectAll = () => /** @type {HTMLInputElement | null} */ (document.getElementById("select-all"));

function showSelection() {
  const isAll = Boolean(selectAll()?.checked);
  for (const box of /** @type {NodeListOf<HTMLInputElement>} */ (main.querySelectorAll(".tick input"))) {
    box.checked = isAll || ticked.has(box.value);
    box.disabled = isAll;
  }
  for (const button of main.querySelectorAll("#actions button")) button.toggleAttribute("disabled", !isAll && !ticked.size);
  const elsewhere = ticked.size - main.querySelectorAll(".tick :checked").length;
  const text = !ticked.size || isAll ? "" : `${ticked.size} selected` + (elsewhere ? `, ${elsewhere} of them not on this page` : "");
  show("clear", Boolean(text));
  const counter = document.getElementById("selected");
  if (counter && counter.textContent !== text) counter.textContent = text;
}

main.addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement && target.closest("#selection"))) return;
  if (target === selectAll()) ticked.clear();
  else if (target.checked) ticked.add(target.value);
  else ticked.delete(target.value);
  showSelection();
});

main.addEventListener("click", ({ target }) => {
  if (target !== document.getElementById("clear")) return;
  ticked.clear();
  showSelection();
  selectAll()?.focus();
});

// A slow answer, as from a BMC, invites a second click. So a form shows that it is busy, and is sent only once.
main.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.getAttribute("method") !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});
window.addEventListener("pageshow", () => main.querySelector("form[aria-busy]")?.removeAttribute("aria-busy"));

main.addEventListener("formdata", ({ target, formData }) => {
  if (target !== document.getElementById("selection")) return;
  formData.set("id", [...ticked].join(" "));
  history.replaceState({ ticked }, ""); // for Back
});

/** Shows another view of the same page, and keeps it in the address. @param {URL | string} address */
function goInPlace(address) {
  history.replaceState(null, "", address);
  refresh();
}

/** @param {Event} event */
function applyFilters(event) {
  const filters = event.target instanceof Element && event.target.closest("#filters");
  if (!(filters instanceof HTMLFormElement)) return;
  event.preventDefault();
  const address = new URL(location.href);
  for (const name of ["page", "notice"]) address.searchParams.delete(name);
  for (const [name, value] of new FormData(filters)) {
    if (value) address.searchParams.set(name, String(value));
    else address.searchParams.delete(name);
  }
  const all = selectAll();
  if (all) all.checked = false; // it meant the machines of the last filters
  goInPlace(address);
}

main.addEventListener("input", applyFilters);
main.addEventListener("submit", applyFilters);

main.addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a[data-in-place]");
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goInPlace(link.href);
  window.scrollTo({ top: 0 });
});

/** A link's code is in the fragment, which a browser sends to no server. It is used up only by this POST. */
function signInWithLink() {
  const form = document.getElementById("sign-in");
  if (!(form instanceof HTMLFormElement) || !form.code || !location.hash) return;
  form.code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  form.submit();
}

window.addEventListener("hashchange", signInWithLink);
signInWithLink();
showSelection();
/** @type {HTMLElement | null} */ (main.querySelector("[aria-invalid]"))?.focus();
if (main.hasAttribute("data-live")) {
  document.addEventListener("visibilitychange", listen);
  window.addEventListener("pageshow", listen);
  window.addEventListener("pagehide", () => events?.close());
}
