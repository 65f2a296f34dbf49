// The waterfall draws only the rows in view, so its cost does not grow with the trace.
const NARROW = matchMedia("(max-width: 560px)"); // where a row takes two lines; trace.css has the same heights
const rowHeight = () => (NARROW.matches ? 46 : 30);
let rowPixels = rowHeight();
const TICK_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 15e3, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5];
const QUIET_STATES = ["ok", "running"];

function plainLetters(text) {
  return text.normalize("NFD").replace(/\p{Mark}/gu, "").toLowerCase();
}

function clock(ms, step) {
  if (step < 100 && ms < 1000) return `${ms} ms`;
  if (ms < 60e3) return `${+(ms / 1000).toFixed(3)} s`;
  const pad = (number) => String(number).replace(/^\d\b/, "0$&");
  const minutes = Math.floor(ms / 60e3);
  const seconds = pad(+((ms % 60e3) / 1000).toFixed(3));
  return minutes < 60 ? `${minutes}:${seconds}` : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}:${seconds}`;
}

class Waterfall {
  // `chose(row, how)` is told of each choice: by "address", "click", "key", "held key" or "enter".
  constructor(root, chose) {
    Object.assign(this, { root, chose, folded: new Set(), flagged: new Set(), lines: new Map(), shown: [] });
    this.list = root.querySelector(".rows");
    [this.search, this.problems, this.zoom] = root.querySelectorAll("input");
    this.read(root);
    this.zoom.checked = this.rows.length > 200;
    this.list.addEventListener("scroll", () => this.draw(), { passive: true });
    this.list.addEventListener("click", (event) => this.clicked(event));
    this.list.addEventListener("keydown", (event) => this.pressed(event));
    this.search.addEventListener("keydown", (event) => event.key === "Enter" && this.nextMatch(event.shiftKey));
    root.addEventListener("input", ({ target }) => (target === this.zoom ? this.draw() : this.refilter()));
    new ResizeObserver(() => {
      const place = this.place();
      rowPixels = rowHeight();
      root.querySelector(".axis").style.setProperty("--scrollbar", `${this.list.offsetWidth - this.list.clientWidth}px`);
      this.arrange(place);
    }).observe(this.list);
  }

  read(page) {
    const data = page.querySelector("[data-rows]");
    const [above, place] = [[], this.place()];
    this.rows = JSON.parse(data.textContent).map((fields) => {
      const [id, depth, kind, state, name, note, start, end, length, cost, parallel, text] = fields;
      const row = { id, depth, kind, state, name, note, start, end, length, cost, parallel, text };
      if ((row.parent = above[depth - 1])) row.parent.branches = true;
      return (above[depth] = row);
    });
    data.remove();
    this.chosen = this.rows.find((row) => row.id === this.chosen?.id);
    this.arrange(place);
  }

  // A row, by default the one at the top, and how far below the list's top edge it is.
  place(row = this.shown[Math.floor(this.list.scrollTop / rowPixels)]) {
    return row && { id: row.id, offset: this.shown.indexOf(row) * rowPixels - this.list.scrollTop };
  }

  // Works out which rows show, and scrolls so that the row of `place` stays where it is.
  arrange(place = this.place()) {
    const words = plainLetters(this.search.value).split(/\s+/).filter(Boolean);
    this.matches = words.length || this.problems.checked ? this.rows.filter((row) => this.fits(row, words)) : null;
    const kept = new Set();
    for (const row of this.matches ?? this.rows) {
      if (this.matches) for (let up = row; up && !kept.has(up); up = up.parent) kept.add(up);
      else if (!row.parent || (kept.has(row.parent) && !this.folded.has(row.parent.id))) kept.add(row);
    }
    this.shown = this.rows.filter((row) => kept.has(row));
    const all = `${this.rows.length.toLocaleString("en")} span${this.rows.length === 1 ? "" : "s"}`;
    this.root.querySelector(".count").textContent = this.matches ? `${this.matches.length} of ${all}` : all;
    this.list.firstChild.style.height = `${this.shown.length * rowPixels}px`;
    const index = this.shown.findIndex((row) => row.id === place?.id);
    this.list.scrollTop = index < 0 ? 0 : index * rowPixels - place.offset;
    this.draw();
  }

  fits(row, words) {
    if (this.problems.checked && QUIET_STATES.includes(row.state) && row.kind !== "retry_wait") return false;
    row.words ??= plainLetters(`${row.name} ${row.kind === "model" ? "" : row.note} ${row.state} ${row.text}`);
    return words.every((word) => row.words.includes(word) || (word.length > 3 && row.id.startsWith(word)));
  }

  setFilter(words, problems) {
    if (words === this.search.value && problems === this.problems.checked) return;
    this.search.value = words;
    this.problems.checked = problems;
    this.refilter();
  }

  // When the filter is cleared, the reader is back where they were, or at the step that they found with it.
  refilter() {
    if (!this.matches) this.beforeFilter = { place: this.place(), chosen: this.chosen?.id };
    if (this.search.value.trim() || this.problems.checked) return this.arrange(null);
    const found = this.chosen && this.chosen.id !== this.beforeFilter.chosen;
    if (found) this.unfoldTo(this.chosen);
    this.arrange(found ? { id: this.chosen.id, offset: this.list.clientHeight / 3 } : this.beforeFilter.place);
  }

  nextMatch(backwards) {
    const at = this.matches?.indexOf(this.chosen);
    this.choose(this.matches?.at(backwards ? Math.max(at, 0) - 1 : (at + 1) % this.matches.length), "key");
  }

  // The lines that stay in view are not made again, so a click or a selection survives a live update.
  draw() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / rowPixels) - 4);
    const rows = this.shown.slice(first, first + Math.ceil(this.list.clientHeight / rowPixels) + 9);
    const [from, until] = this.period(this.zoom.checked ? rows.filter((row) => row.depth) : this.rows);
    const at = (ms) => Math.min(100, Math.max(0, (100 * (ms - from)) / (until - from)));
    this.drawAxis(from, until, at);
    this.lines = new Map(rows.map((row, index) => [row.id, this.line(row, first + index, at)]));
    arrangeChildren(this.list.firstChild, [...this.lines.values()]);
    this.list.setAttribute("aria-activedescendant", this.chosen ? `span-${this.chosen.id}` : "");
  }

  // A score, given hours later, would squeeze everything else against the left edge.
  period(rows) {
    const timed = rows.filter((row) => row.kind !== "score");
    if (!timed.length) return [0, this.rows[0].end || 1];
    const from = timed.reduce((least, row) => Math.min(least, row.start), Infinity);
    return [from, timed.reduce((most, row) => Math.max(most, row.end), from + 1)];
  }

  drawAxis(from, until, at) {
    const axis = this.root.querySelector(".ticks");
    const least = (until - from) / Math.max(1.5, axis.clientWidth / 56);
    const step = TICK_MS.find((ms) => ms >= least) ?? Math.ceil(least / 36e5) * 36e5;
    const ticks = [];
    for (let ms = Math.ceil(from / step) * step; at(ms) < 92; ms += step) {
      ticks.push(element("span", "", ms ? clock(ms, step) : "0"));
      ticks.at(-1).style.left = `${at(ms)}%`;
    }
    axis.replaceChildren(...ticks);
  }

  line(row, index, at) {
    const line = this.lines.get(row.id) ?? element("div", "row");
    if (line.row !== row) morphChildren(line, this.cells((line.row = row)));
    const { style } = line.querySelector(".bar");
    style.left = `${at(row.start)}%`;
    style.width = `${at(row.end) - at(row.start)}%`;
    line.style.top = `${index * rowPixels}px`;
    line.style.setProperty("--depth", row.depth);
    line.classList.toggle("flagged", this.flagged.has(row.id));
    const ariaExpanded = row.branches ? !this.folded.has(row.id) : null;
    const ariaSelected = row === this.chosen;
    return Object.assign(line, { id: `span-${row.id}`, role: "treeitem", ariaLevel: row.depth + 1, ariaExpanded, ariaSelected });
  }

  cells(row) {
    const label = element("span", "label", element("span", row.branches ? "twist" : "leaf"), element("i", row.kind));
    label.append(element("b", "", row.name));
    if (row.state !== "ok") label.append(element("span", `badge ${row.state}`, row.state));
    label.append(element("span", "note", element("bdi", "", row.note)));
    const beside = row.parallel > 0 ? `${row.parallel} in parallel` : row.branches ? "in parallel" : "";
    if (row.parallel) label.append(element("span", "parallel", beside));
    label.title = row.note;
    const track = element("span", "track", element("span", `bar ${row.kind} ${row.state}`));
    return element("div", "", label, track, element("span", "n", row.length), element("span", "n price", row.cost));
  }

  unfoldTo(row) {
    for (let up = row.parent; up; up = up.parent) this.folded.delete(up.id);
  }

  // Chooses a row that may be folded away, filtered out or far from those in view.
  reveal(row, how) {
    const { offset } = this.place(row);
    if (!this.shown.includes(row)) {
      this.unfoldTo(row);
      this.search.value = "";
      this.problems.checked = false;
    }
    const inView = this.shown.includes(row) && offset >= 0 && offset < this.list.clientHeight;
    this.arrange({ id: row.id, offset: inView ? offset : this.list.clientHeight / 3 });
    this.choose(row, how);
  }

  choose(row, how) {
    if (!row) return;
    this.chosen = row;
    const top = this.shown.indexOf(row) * rowPixels;
    this.list.scrollTop = Math.min(top, Math.max(this.list.scrollTop, top + rowPixels - this.list.clientHeight));
    this.draw();
    this.chose(row, how);
  }

  unchoose() {
    this.chosen = undefined;
    this.draw();
  }

  fold(row) {
    if (!this.folded.delete(row.id)) this.folded.add(row.id);
    this.arrange();
  }

  clicked({ target }) {
    const row = target.closest(".row")?.row;
    if (target.matches(".twist")) this.fold(row);
    else this.choose(row, "click");
  }

  pressed(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const [row, how] = [this.chosen ?? this.rows[0], event.repeat ? "held key" : "key"];
    const screen = Math.floor(this.list.clientHeight / rowPixels);
    const moves = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: screen, PageUp: -screen, End: 1e9, Home: -1e9 };
    const move = (by) => this.shown[Math.max(0, Math.min(this.shown.length - 1, this.shown.indexOf(row) + by))];
    const folded = this.folded.has(row.id);
    if (event.key in moves) this.choose(move(moves[event.key]), how);
    else if (event.key === "ArrowLeft") row.branches && !folded ? this.fold(row) : this.choose(row.parent, how);
    else if (event.key === "ArrowRight") folded ? this.fold(row) : this.choose(row.branches && move(1), how);
    else if (event.key === "Enter") this.chose(row, "enter");
    else return;
    event.preventDefault();
    this.list.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" }); // the page may scroll too
  }
}
