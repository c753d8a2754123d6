// @ts-check
// Keeps a form in its entry of the browser's history, so that Back and reload bring it back whole.
//
// A browser would restore only some inputs, and no hidden one. The text of an old form would then be sent with the etag
// of a newer record. So these forms have autocomplete="off", and this script restores every input or none.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

const findForm = () => /** @type {HTMLFormElement | null} */ (main.querySelector("form[data-remember]"));

/** @param {boolean} needsPost says that the page cannot be made from its address */
function remember(needsPost) {
  const form = findForm();
  const values = form && [...new FormData(form)].filter(([, value]) => typeof value === "string");
  history.replaceState({ values, needsPost }, "", main.dataset.formPath);
}

/** @param {[string, string][]} values */
function fillIn(values) {
  const typed = new Map(values);
  for (const input of /** @type {NodeListOf<HTMLInputElement>} */ (findForm()?.querySelectorAll("input, textarea, select") ?? [])) {
    if (input.type === "checkbox" || input.type === "radio") input.checked = typed.get(input.name) === input.value;
    else if (input.type !== "file") input.value = typed.get(input.name) ?? input.value;
  }
}

/** Asks for the preview again. The values have no button, so they confirm nothing. @param {[string, string][]} values */
async function previewAgain(values) {
  main.ariaBusy = "true";
  try {
    const response = await fetch(location.href, { method: "POST", body: new URLSearchParams(values) });
    const next = new DOMParser().parseFromString(await response.text(), "text/html");
    if (next.querySelector("form[data-remember]")) {
      main.replaceChildren(...(next.querySelector("main")?.childNodes ?? []));
      document.title = next.title;
    }
  } finally {
    main.ariaBusy = null;
  }
}

const { values, needsPost } = history.state ?? {};
if (main.dataset.formPath) remember(findForm()?.dataset.remember === "preview");
else if (values && needsPost) previewAgain(values);
else if (values) fillIn(values);

for (const type of ["input", "submit"]) {
  main.addEventListener(type, () => findForm() && remember(Boolean(history.state?.needsPost)));
}
