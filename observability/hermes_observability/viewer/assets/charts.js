// A chart's figures, for the pointer, the keyboard and a finger. Each chart is one stop for the Tab key.
const tip = document.querySelector("#tip");
let tapped = null;

function showTip(target) {
  const part = target?.closest?.("[data-tip]");
  tip.hidden = !part;
  if (!part) return;
  tip.textContent = part.dataset.tip;
  const [box, chart] = [part.getBoundingClientRect(), part.closest("svg").getBoundingClientRect()];
  const above = chart.top - tip.offsetHeight - 6;
  const left = Math.min(box.left + (box.width - tip.offsetWidth) / 2, innerWidth - tip.offsetWidth - 8);
  Object.assign(tip.style, { left: `${Math.max(8, left)}px`, top: `${above > 0 ? above : chart.bottom + 24}px` });
}

document.addEventListener("pointerover", ({ target }) => showTip(target));
document.addEventListener("focusin", ({ target }) => showTip(target));
document.addEventListener("scroll", () => showTip(document.querySelector("[data-tip]:is(:focus-visible, :hover)")));

// A finger cannot hover, so its first tap on a column shows the figures and its second follows the link.
document.addEventListener("pointerdown", ({ target, pointerType }) => {
  const column = pointerType === "touch" && target.closest("[data-tip]");
  tapped = column && { column, again: tapped?.column === column };
});

document.addEventListener("click", (event) => {
  if (!tapped || tapped.again || !event.detail) return;
  event.preventDefault();
  showTip(tapped.column);
});

document.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (event.key === "Escape") showTip(null);
  if (!by || event.altKey || !event.target.matches("[data-tip]")) return;
  const columns = [...event.target.closest("svg").querySelectorAll("[data-tip]")];
  const next = columns[Math.max(0, Math.min(columns.length - 1, columns.indexOf(event.target) + by))];
  for (const column of columns) column.tabIndex = column === next ? 0 : -1;
  next.focus();
  event.preventDefault();
});
