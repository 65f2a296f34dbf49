// A trace's page: keeps the waterfall, the panel beside it and the address on the same step.
class TracePage {
  constructor(root) {
    this.turn = root.querySelector(".waterfall").dataset.turn;
    this.panel = root.querySelector(".detail");
    this.waterfall = new Waterfall(root.querySelector(".waterfall"), (row, how) => this.chose(row, how));
    this.waterfall.root.addEventListener("input", () => this.note(false));
  }

  has(address) {
    return address.split("?")[0] === scoped(`/trace/${this.turn}`);
  }

  // Opens the step that the address names, by its id or the start of it.
  arrive(address) {
    const typed = parameter("span", address)?.trim().toLowerCase();
    const rows = typed ? this.waterfall.rows.filter((row) => row.id.startsWith(typed)) : [this.waterfall.rows[0]];
    this.match = parameter("match", address) ?? "";
    this.raisePanel(Boolean(typed || this.match));
    const filter = [parameter("find", address) ?? "", parameter("problems", address) !== null];
    if (rows.length === 1) {
      this.waterfall.reveal(rows[0], "address");
      this.waterfall.setFilter(...filter);
      return this.note(false);
    }
    this.waterfall.unchoose();
    this.say(rows.length ? `${rows.length} steps have an id that starts with ${typed}.` : `This turn has no step ${typed}.`);
  }

  // A finding may speak of several steps. Each click on its link opens the next.
  follow(link) {
    const ids = link.dataset.spans?.split(" ") ?? [parameter("span", link.getAttribute("href"))];
    const id = link === this.followed ? ids[(ids.indexOf(this.waterfall.chosen?.id) + 1) % ids.length] : ids[0];
    this.followed = link;
    this.waterfall.flagged = new Set(link.dataset.spans ? ids : []);
    this.waterfall.reveal(this.waterfall.rows.find((row) => row.id === id) ?? this.waterfall.rows[0], "click");
    if (ids.length === 1 && !this.isSheet()) this.waterfall.list.focus({ preventScroll: true });
  }

  // Each step is an entry in the history, but for those passed while a key is held down.
  // The address is noted first: in the dashboard it travels as a message, and must not trail behind what is shown.
  chose(row, how) {
    if (main.ariaBusy === "true") return;
    if (how === "click" || how === "enter") this.raisePanel(true);
    if (how === "enter") return this.panel.focus();
    this.note(how === "click" || how === "key");
    this.open();
  }

  note(push) {
    if (main.ariaBusy === "true") return;
    const { chosen, search, problems } = this.waterfall;
    const span = chosen?.id !== this.turn && chosen?.id;
    const address = scoped(addressOf(`/trace/${this.turn}`, { span, find: search.value, problems: problems.checked && "only" }));
    host.note(address, push && address !== view.address);
    view.address = address;
  }

  renew(article) {
    this.waterfall.read(article);
    this.open();
  }

  // One request is under way at a time, and the last choice wins.
  async open() {
    const row = this.waterfall.chosen;
    if (!row || this.loading || (this.shown?.id === row.id && this.shown.state === row.state)) return;
    this.loading = this.panel.ariaBusy = true;
    const page = await load(scoped(`/span/${this.turn}/${row.id}`)).catch((error) => (complain(error), null));
    this.loading = this.panel.ariaBusy = false;
    if (this !== view.trace) return;
    if (this.waterfall.chosen?.id !== row.id) return this.open();
    if (!page) return this.say("This step could not be loaded.");
    if (page.ok) page.content.querySelector("h2").textContent = row.name; // its number depends on the other steps
    const unfinished = row.state === "abandoned" && page.content.querySelector(".badge.open");
    if (unfinished) unfinished.replaceWith(element("span", "badge abandoned", "Abandoned"));
    if (this.shown?.id === row.id) morphChildren(this.panel, page.content);
    else this.put(page.content);
    this.shown = row;
    this.open();
  }

  say(text) {
    this.shown = null;
    this.put(element("p", "empty quiet", text));
  }

  put(content) {
    if (this.panel.contains(document.activeElement)) this.panel.focus({ preventScroll: true });
    this.panel.replaceChildren(content);
    this.panel.scrollTop = 0;
    showMatches(this.panel, this.waterfall.search.value || this.match);
  }

  // On a small screen the raised panel is a sheet that covers the page, and has the focus until it is closed.
  isSheet() {
    return getComputedStyle(this.panel).position === "fixed";
  }

  raisePanel(raised) {
    this.panel.classList.toggle("raised", raised);
    const sheet = this.isSheet();
    Object.assign(this.panel, { role: sheet ? "dialog" : null, ariaModal: sheet ? "true" : null });
    if (sheet) this.panel.focus({ preventScroll: true });
  }

  lowerPanel() {
    this.raisePanel(false);
    this.waterfall.list.focus({ preventScroll: true });
  }

  // Tab goes round within the sheet. Text that scrolls is a stop too.
  keepFocus(event) {
    const scrolls = (box) => box.matches("pre, .prose") && box.scrollHeight > box.clientHeight;
    const all = [...this.panel.querySelectorAll("a[href], button, summary, pre, .prose")];
    const stops = all.filter((stop) => stop.checkVisibility() && (stop.tabIndex >= 0 || scrolls(stop)));
    const [at, last] = [stops.indexOf(document.activeElement), stops.length - 1];
    const onPanel = document.activeElement === this.panel || !this.panel.contains(document.activeElement);
    if (!onPanel && at !== (event.shiftKey ? 0 : last)) return;
    event.preventDefault();
    stops[event.shiftKey ? last : 0]?.focus();
  }
}
