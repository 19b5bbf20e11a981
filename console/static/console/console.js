// Every screen works without this script. It adds the keyboard, copying, and panels that load later.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const isShown = (element) => element.checkVisibility();

function move(step) {
  const rows = all("[data-row]").filter(isShown);
  const here = rows.indexOf(document.activeElement.closest("[data-row]"));
  const firstInView = Math.max(0, rows.findIndex((row) => row.getBoundingClientRect().top >= 0));
  const row = rows[here < 0 ? firstInView : here + step];
  if (!row) return;
  const target = row.matches("details") ? row.querySelector("summary") : row.querySelector("a.main") ?? row;
  if (target === row) row.tabIndex = -1;
  target.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

function press(key) {
  const target = all("[data-key]").find((element) => element.dataset.key === key && isShown(element));
  if (target?.matches("input, textarea")) target.select(), target.focus();
  else target?.click();
  return Boolean(target);
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    all("details.menu[open]").forEach((menu) => (menu.open = false));
    document.activeElement.blur();
  }
  const typing = event.target.matches("input, textarea, select");
  if (typing && event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (!event.repeat && press(event.key)) event.preventDefault();
  else if (event.key === "/" && document.body.dataset.search) {
    event.preventDefault();
    location.href = document.body.dataset.search;
  }
});

// The server acts once however often a form is sent. This keeps the first answer from being thrown away.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "download" in form.dataset) return;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) event.preventDefault();
  else form.ariaBusy = "true";
});
window.addEventListener("pageshow", () => all("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));

document.addEventListener("change", (event) => {
  if (event.target.closest("[data-submit-on-change]") && event.target.matches("select, [type=checkbox]")) {
    event.target.form.requestSubmit();
  }
});

document.addEventListener("click", async (event) => {
  all("details.menu[open]").forEach((menu) => menu.contains(event.target) || (menu.open = false));
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected: now copy"; // a page on plain HTTP has no clipboard
  }
});

async function load(panel) {
  const progress = panel.querySelector("[data-progress]");
  progress.textContent = "Searching…";
  const response = await fetch(panel.dataset.load, { redirect: "manual" }).catch(() => null);
  if (response?.ok) panel.innerHTML = await response.text();
  else progress.textContent = "This panel could not be loaded.";
  delete panel.dataset.load;
}

// Text that was typed and not sent is kept in this tab, so that no control loses it by loading a page.
const DRAFT = "draft ";
const TYPED = "textarea, input:is([type=text], [type=url], [type=number]):not([autocomplete=off])";
const typedFields = (form) => (form.elements.do ? [...form.querySelectorAll(TYPED)] : []);

function draftKey(field) {
  const hidden = [...field.form.querySelectorAll("[type=hidden]")];
  const subject = hidden.filter(({ name }) => !["csrfmiddlewaretoken", "once", "version"].includes(name));
  const parts = [document.body.dataset.member, location.pathname, ...subject.map(({ value }) => value)];
  return DRAFT + JSON.stringify([...parts, field.name]);
}

function keepDraft(field) {
  // An unsaved setting would pass for a saved one on a later visit, so it lasts only while the page does.
  const brief = field.matches("input") && field.defaultValue !== "";
  sessionStorage.setItem(draftKey(field), JSON.stringify({ text: field.value, page: brief && location.pathname }));
}

function dropDrafts(isDone) {
  for (const key of Object.keys(sessionStorage)) {
    if (key.startsWith(DRAFT) && isDone(JSON.parse(sessionStorage.getItem(key)))) sessionStorage.removeItem(key);
  }
}

function discard(form) {
  typedFields(form).forEach((field) => sessionStorage.removeItem(draftKey(field)));
}

function markSent(key, sent) {
  const draft = JSON.parse(sessionStorage.getItem(key));
  if (draft) sessionStorage.setItem(key, JSON.stringify({ ...draft, sent }));
}

// A form that is answered by a page outside the tenant, such as the sign-in page, was not acted on.
function settleSentDrafts() {
  if (document.body.dataset.member) dropDrafts(({ sent }) => sent);
  else for (const key of Object.keys(sessionStorage)) if (key.startsWith(DRAFT)) markSent(key, false);
}

function restoreDrafts() {
  settleSentDrafts();
  dropDrafts(({ page }) => page && page !== location.pathname);
  for (const field of all("form").flatMap(typedFields)) {
    const draft = JSON.parse(sessionStorage.getItem(draftKey(field)));
    if (field.form.querySelector("[aria-invalid=true]")) keepDraft(field);
    else if (draft) field.value = draft.text;
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.form && typedFields(target.form).includes(target)) keepDraft(target);
});
document.addEventListener("submit", ({ target, defaultPrevented }) => {
  if ("signOut" in target.dataset) dropDrafts(() => true);
  else if (!defaultPrevented) typedFields(target).forEach((field) => markSent(draftKey(field), true));
});
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-discard]")) discard(target.closest("form"));
});

// A timeline opens at its end, unless the address or the browser's history says where to open it.
function showLatest() {
  const isNewVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (!isNewVisit || location.hash || document.querySelector("main > .notice")) return;
  if (document.querySelector("[data-at-end]")) document.getElementById("latest").scrollIntoView({ block: "end" });
}

all("[data-load]").forEach(load);
showLatest();
for (const link of all("nav > [aria-current]")) {
  link.parentElement.scrollLeft = link.offsetLeft - (innerWidth - link.offsetWidth) / 2; // on a phone
}
document.querySelector("[aria-invalid=true]:not([type=hidden])")?.focus();
restoreDrafts();
