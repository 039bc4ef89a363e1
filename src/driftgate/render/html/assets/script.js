// Every page works without this. It adds the theme switch, keys, and filtering within a report.
const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const stored = (use) => { try { return use(localStorage); } catch { return null; } };
root.dataset.theme = stored((storage) => storage.getItem("driftgate-theme")) ?? "";

function filter(list) {
  const state = list.querySelector("[data-show][aria-pressed=true]").dataset.show;
  const text = list.querySelector("input").value.toLowerCase();
  for (const item of all("[data-state]", list)) {
    item.hidden = (state && item.dataset.state !== state) || !item.textContent.toLowerCase().includes(text);
  }
  list.querySelector("[data-none]").hidden = Boolean(list.querySelector("[data-state]:not([hidden])"));
}

addEventListener("click", ({ target }) => {
  if (target.closest("[data-switch]")) {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    stored((storage) => storage.setItem("driftgate-theme", root.dataset.theme));
  }
  const chip = target.closest("[data-show]");
  if (chip) {
    for (const each of all("[data-show]", chip.parentNode)) each.ariaPressed = String(each === chip);
    filter(chip.closest("section"));
  }
});
addEventListener("input", ({ target }) => target.matches("[data-find]") && filter(target.closest("section")));

// Stepping through a list with the arrow keys must not load a page at each step.
let byPointer = false;
addEventListener("pointerdown", () => { byPointer = true; });
addEventListener("change", ({ target }) => byPointer && target.matches("form select") && target.form.requestSubmit());

addEventListener("keydown", (event) => {
  byPointer = false;
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select")) return;
  const rows = all("main .item > summary, main [data-row]").filter((row) => row.checkVisibility());
  const step = { j: 1, k: -1 }[event.key];
  const next = event.key === "/" ? document.querySelector("input[type=search]")
    : step && rows[Math.max(0, rows.indexOf(document.activeElement) + step)];
  if (next) { event.preventDefault(); next.focus(); }
});

// A search that has found nothing yet goes on by itself.
addEventListener("DOMContentLoaded", () => all("a[data-continue]").forEach((link) => location.replace(link.href)));
