// The address names the selected section, and the style sheet shows it. This adds the marks in the
// other panes, the keys, the sorting and the search.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [layers, graph, details, search] = ["layers", "graph", "details", "search"].map((id) =>
  document.getElementById(id),
);
const target = (link) => link.getAttribute("href").slice(1);
const rowLinks = () => all("tbody tr:not([hidden]) a", layers);
const selected = () =>
  details.querySelector(":scope > :target") ?? details.querySelector(":scope > .start");

// A folded operator has no box of its own, so its host stands for it.
function linksIn(pane, section) {
  const to = (id) => all(`a[href="#${id}"]`, pane);
  return to(section.id).length ? to(section.id) : to(section.dataset.host);
}

// Unlike scrollIntoView, this leaves the page around the pane where it is.
function reveal(link, pane) {
  const [inner, outer] = [link, pane].map((it) => it.getBoundingClientRect());
  const covered = link.closest("table")?.tHead.offsetHeight ?? 0;
  if (!inner.height) return;
  if (inner.top < outer.top + covered || inner.bottom > outer.top + pane.clientHeight)
    pane.scrollTop += (inner.top + inner.bottom - outer.top - outer.bottom) / 2;
  if (inner.left < outer.left || inner.right > outer.left + pane.clientWidth)
    pane.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
}

function mark() {
  for (const link of all("[aria-current]")) link.removeAttribute("aria-current");
  layers.querySelector(".selected")?.classList.remove("selected");
  const panes = all("main > :not(#details)").map((pane) => [pane, linksIn(pane, selected())]);
  for (const link of panes.flatMap(([, links]) => links)) {
    link.setAttribute("aria-current", "true");
    link.closest("tr")?.classList.add("selected");
  }
  for (const [pane, links] of panes) if (links.length) reveal(links.at(-1), pane);
  details.scrollTop = 0;
}

// Following a link would send the focus to the section, and so lose the reader's place.
function select(id, focused) {
  const [left, top] = [scrollX, scrollY];
  location.hash = id;
  scrollTo(left, top);
  mark();
  (details.contains(focused) ? selected() : focused).focus({ preventScroll: true });
}

function sort(head) {
  const table = head.closest("table");
  const before = head.getAttribute("aria-sort");
  const descends = before ? before === "ascending" : head.cellIndex > 0;
  const key = (row, column) => Number(row.cells[column]?.dataset.key?.replace("inf", "Infinity"));
  const rows = [...table.tBodies[0].rows].map((row) => [key(row, head.cellIndex), key(row, 0), row]);
  // Rows without a figure go last, and equal ones keep the operators' order.
  rows.sort(([a, i], [b, j]) => isNaN(a) - isNaN(b) || (descends ? b - a : a - b) || i - j);
  for (const [, , row] of rows) table.tBodies[0].append(row);
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  head.setAttribute("aria-sort", descends ? "descending" : "ascending");
  layers.scrollTop += Math.min(table.getBoundingClientRect().top - layers.getBoundingClientRect().top, 0);
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = new Set();
  for (const section of details.children) {
    const names = all(".name", section).map((it) => it.textContent.toLowerCase());
    if (words.every((word) => names.some((name) => name.includes(word))))
      matches.add(section.id).add(section.dataset.host);
  }
  for (const link of all("tbody a", layers)) link.closest("tr").hidden = !matches.has(target(link));
  for (const link of all("svg a", graph)) link.classList.toggle("faded", !matches.has(target(link)));
  const count = rowLinks().length;
  const found = count ? `${count} found; Enter selects the next` : "none found";
  document.querySelector("output").value = words.length ? found : "";
}

function selectNextMatch(step) {
  const links = rowLinks();
  const at = links.findIndex((link) => target(link) === location.hash.slice(1));
  if (links.length) select(target(links.at((at < 0 && step < 0 ? -1 : at + step) % links.length)), search);
}

function moveAlong(pane, link, key) {
  const links = pane === layers ? rowLinks() : all("svg a", graph);
  const at = links.indexOf(link);
  const next = links[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: links.length - 1 }[key]];
  if (next) select(target(next), next);
  return next;
}

function moveAcross(pane, key) {
  const panes = [layers, graph, details];
  const next = panes[panes.indexOf(pane) + { ArrowLeft: -1, ArrowRight: 1 }[key]];
  if (!next) return null;
  const links = [...linksIn(next, selected()), ...all("a", next)];
  (next === details ? selected() : links.find((it) => !it.closest("[hidden]")))?.focus();
  return next;
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a") ?? event.target.closest("#layers tbody tr")?.querySelector("a");
  if (event.target.matches("th button")) sort(event.target.parentElement);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  select(target(link), link);
});

document.addEventListener("keydown", (event) => {
  const { key, target: focused } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (focused === search) {
    if (key === "Enter") selectNextMatch(event.shiftKey ? -1 : 1);
    if (key === "ArrowDown") rowLinks()[0]?.focus();
    return;
  }
  const pane = focused.closest("#layers, #graph, #details");
  const moves = pane && pane !== details && moveAlong(pane, focused, key);
  if (key === "/") search.focus();
  if (key === "/" || moves || moveAcross(pane, key)) event.preventDefault();
});

search.addEventListener("input", filter);
addEventListener("hashchange", mark);
addEventListener("load", mark);
