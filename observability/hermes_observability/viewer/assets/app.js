// Puts the host's pages into the document, and keeps the live ones fresh.
const main = document.querySelector("main");
const PERIODIC = ["/", "/changes", "/errors", "/context"]; // the period that was chosen goes along between these
const SHORTCUTS = { "/": "[type=search]", c: '.chart [tabindex="0"]' };
const view = { address: "", ticket: 0, text: "", places: new Map(), trace: null, timer: 0, typing: 0 };

function complain(error) {
  Object.assign(document.querySelector("#offline"), { hidden: !error, textContent: error?.message ?? "" });
}

function parameter(name, address) {
  return new URLSearchParams(address.split("?")[1]).get(name);
}

function addressOf(path, values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

// Another profile's pages have its name before their address, as in /@work/turns. Pages leave that to us.
function profilePrefix() {
  return /^\/@[^/?]+/.exec(view.address)?.[0] ?? "";
}

function scoped(address) {
  return address.startsWith("/@") ? address : profilePrefix() + address;
}

async function load(address) {
  const page = await host.page(address);
  complain(null);
  const { content } = Object.assign(document.createElement("template"), { innerHTML: page.text });
  for (const link of content.querySelectorAll('a[href^="#"]')) {
    const to = scoped(link.getAttribute("href").slice(1));
    if (host.lacks?.(to)) link.removeAttribute("href");
    else link.setAttribute("href", `#${to}`);
  }
  addBlockTools(content);
  return { ...page, content };
}

// Back returns to the place that was left, and a session opens at the turn that led to it.
function place(address) {
  const left = view.places.get(address);
  const to = left?.to ?? scoped(`/trace/${parameter("turn", address)}`);
  const row = main.querySelector(`[data-row][href="#${CSS.escape(to)}"]`);
  scrollTo(0, left?.y ?? 0);
  row?.focus({ preventScroll: true });
  if (!left) row?.closest(".exchange")?.scrollIntoView({ block: "nearest" });
}

async function visit(address) {
  showTip(null);
  if (main.ariaBusy !== "true" && view.trace?.has(address)) return view.trace.arrive((view.address = address));
  const ticket = ++view.ticket;
  clearTimeout(view.timer);
  view.address = address;
  main.ariaBusy = true;
  const page = await load(address).catch(complain);
  if (ticket !== view.ticket) return;
  main.ariaBusy = false;
  if (!page) return;
  const within = main.contains(document.activeElement);
  put(page);
  if (within || document.activeElement === document.body) (view.trace?.isSheet() ? view.trace.panel : (view.trace?.waterfall.list ?? main)).focus({ preventScroll: true });
  place(address);
  schedule(0);
}

function put(page) {
  view.text = page.text;
  main.replaceChildren(page.content);
  const { title, section } = main.firstElementChild.dataset;
  const range = parameter("range", view.address);
  document.title = `${title ?? "Part of a page"} · Hermes traces`;
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
    link.setAttribute("href", `#${scoped(addressOf(link.dataset.address, { range: PERIODIC.includes(link.dataset.address) && range }))}`);
  }
  showProfile();
  view.trace = main.querySelector(".waterfall") && new TracePage(main);
  view.trace?.arrive(view.address);
  main.querySelectorAll("[data-soon]").forEach(fill);
}

// A page that is slow to make is asked for less often.
function schedule(lastMs) {
  const seconds = host.lacks ? 0 : main.firstElementChild.dataset.live;
  clearTimeout(view.timer);
  if (seconds) view.timer = setTimeout(refresh, Math.max(seconds * 1000, Math.min(lastMs * 10, 30_000)));
}

async function refresh() {
  const [ticket, began] = [view.ticket, performance.now()];
  const page = document.hidden ? null : await load(view.address).catch(complain);
  if (ticket !== view.ticket) return;
  if (page && page.text !== view.text) renew(page);
  schedule(page ? performance.now() - began : 0);
}

function renew(page) {
  const [live, fresh] = [main.firstElementChild, page.content.firstElementChild];
  if (live.className !== fresh.className) return put(page);
  view.text = page.text;
  view.trace?.renew(fresh);
  morph(live, fresh);
  main.querySelectorAll("[data-soon]").forEach(fill);
}

// An element with `data-load` holds a part of the page that has an address of its own.
async function fill(holder) {
  const address = holder.dataset.load;
  if (holder.filled === address) return;
  holder.filled = address;
  const page = await load(scoped(address)).catch(complain);
  if (!page) holder.filled = null;
  if (!page || holder.filled !== address) return;
  if (holder.querySelector(".more:focus")) holder.closest(".detail").focus({ preventScroll: true });
  morphChildren(holder, page.content);
}

// A date and its time are two fields, so that the date counts without the time.
function filter(form) {
  clearTimeout(view.typing);
  if (!form.isConnected || main.ariaBusy === "true") return;
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));
  for (const date of form.querySelectorAll("[type=date]")) {
    const time = date.nextElementSibling.value;
    if (date.value && time) query.set(date.name, `${date.value}T${time}`);
  }
  view.address = scoped(form.dataset.address) + (query.size ? `?${query}` : "");
  view.ticket++;
  host.note(view.address);
  const ticket = view.ticket;
  form.ariaBusy = true;
  refresh().then(() => ticket === view.ticket && (form.ariaBusy = null));
}

function go(address) {
  if (address === view.address) return visit(address);
  view.places.set(view.address, { y: scrollY, to: address }).delete(address);
  main.ariaBusy = true; // from now on, this page must not note its own address
  host.go(address);
}

function follow(link) {
  const address = link.getAttribute("href").slice(1);
  if (view.trace?.has(address)) view.trace.follow(link);
  else go(address);
}

function showProfile() {
  const menu = document.querySelector("#profile select");
  if (menu) menu.value = profilePrefix().slice(2) || menu.dataset.own;
}

// A list keeps its period and filters. A turn's page leads to its list, as the other profile has no such turn.
function switchProfile(menu) {
  const section = document.querySelector(".top nav [aria-current]")?.dataset.address;
  const [path, query] = view.address.slice(profilePrefix().length).split("?");
  const isList = document.querySelector(`.top nav [data-address="${CSS.escape(path)}"]`);
  const { page, compare, ...kept } = Object.fromEntries(new URLSearchParams(query));
  go((menu.value === menu.dataset.own ? "" : `/@${menu.value}`) + (isList ? addressOf(path, kept) : (section ?? "/")));
}

// The row after or before the one that has the focus, or the first in view.
function neighbour(by) {
  const rows = [...main.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
  const current = document.activeElement.closest("tr, .exchange, .group, .edit")?.querySelector("[data-row]");
  return current ? rows[rows.indexOf(current) + by] : rows.find((row) => row.getBoundingClientRect().top >= 0);
}

function toggleTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remembered.set("theme", (root.dataset.theme = dark ? "light" : "dark"));
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (event.defaultPrevented) return;
  const row = getSelection().isCollapsed && !target.closest("a") && target.closest("tr")?.querySelector("[data-row]");
  const link = target.closest('a[href^="#/"]') ?? row;
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    follow(link);
  } else if (target.closest("#theme")) toggleTheme();
  else if (target.closest(".close") || target.matches(".backdrop")) view.trace.lowerPanel();
  else if (target.matches(".more")) fill(target.closest("[data-load]"));
  else target.closest(".fold > summary")?.parentNode.querySelectorAll(":scope > [data-load]").forEach(fill);
});

document.addEventListener("input", ({ target }) => {
  clearTimeout(view.typing);
  if (target.closest("#profile")) switchProfile(target);
  else if (target.form) view.typing = setTimeout(filter, target.matches("input") ? 250 : 0, target.form);
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  filter(event.target);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") view.trace?.lowerPanel();
  if (view.trace?.isSheet()) return event.key === "Tab" && view.trace.keepFocus(event);
  const leavesSearch = event.key === "ArrowDown" && event.target.matches("[type=search]");
  const typing = event.target.matches("input:not([type=checkbox]), select") && !leavesSearch;
  if (event.defaultPrevented || typing || event.ctrlKey || event.metaKey) return;
  // In a step or a long text, and on a page that lists no turns, the arrows scroll.
  const scrolls = event.target.matches("pre, .prose") || !(event.target.matches("[data-row]") || main.querySelector(".list, .session"));
  const by = leavesSearch ? 1 : { j: 1, k: -1, ...(!scrolls && { ArrowDown: 1, ArrowUp: -1 }) }[event.key];
  const next = by ? (view.trace?.waterfall.list ?? neighbour(by)) : null;
  const target = event.key in SHORTCUTS ? main.querySelector(SHORTCUTS[event.key]) : next;
  if (target) event.preventDefault();
  target?.focus();
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !host.lacks && main.ariaBusy !== "true" && main.firstElementChild.dataset.live) refresh();
});

history.scrollRestoration = "manual";
if (remembered.get("theme")) document.documentElement.dataset.theme = remembered.get("theme");
host.watch(visit);
document.querySelectorAll("#profile").forEach((menu) => fill(menu).then(showProfile));
