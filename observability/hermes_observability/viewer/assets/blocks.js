// Copy and Raw, on each block of recorded text. `data-raw` holds the text as JSON, which keeps every character.
const INVISIBLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const MOST_MATCHES = 500;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function addBlockTools(content) {
  for (const block of content.querySelectorAll("[data-raw]")) {
    const tools = element("div", "tools", element("button", "copy", "Copy"));
    if (block.matches(".block")) {
      tools.prepend(Object.assign(element("button", "show-raw", "Raw"), { ariaPressed: false }));
      block.append(element("pre", "raw"));
      block.lastChild.dataset.keep = "";
    }
    tools.dataset.keep = "";
    block.prepend(tools);
    const texts = block.matches(".block") ? textsOf(block) : [];
    for (const text of texts.length > 1 ? texts.filter((text) => !text.closest(".short")) : []) {
      const button = element("button", "copy", "Copy");
      button.ariaLabel = `Copy ${nameOf(text)}`;
      text.closest("dd")?.prepend(element("div", "tools", button));
    }
  }
}

// The values that a block of JSON shows, without its numbers and empty ones unless `all` is set.
function textsOf(block, all = false) {
  const values = [...block.querySelectorAll(".fields pre")].filter((text) => text.closest(".block") === block);
  return values.filter((text) => all || !text.closest(".tiny"));
}

function nameOf(text) {
  return text.closest("dd").previousSibling.textContent;
}

// Copy gives what is shown: of JSON, the one text in it, or else each name with its value.
function shownText(button) {
  const exact = (text) => (text.dataset.text ? JSON.parse(text.dataset.text) : text.textContent);
  const block = button.closest("dd, [data-raw]");
  if (block.matches("dd")) return exact(block.querySelector("pre"));
  const [texts, values] = [textsOf(block), textsOf(block, true)];
  if (!values.length || button.previousSibling.ariaPressed === "true") return JSON.parse(block.dataset.raw);
  if (texts.length === 1) return exact(texts[0]);
  return values.map((text) => `${nameOf(text)}:${text.closest(".short") ? " " : "\n"}${exact(text)}`).join("\n");
}

function toggleRaw(button, text) {
  const escaped = (mark) => `\\u${mark.charCodeAt().toString(16).padStart(4, "0")}`;
  button.closest(".block").lastChild.textContent = text.replaceAll("\r\n", "\n").replace(INVISIBLE, escaped);
  button.ariaPressed = button.ariaPressed !== "true";
}

// The clipboard API is closed to the dashboard's sandboxed frame, and to a dashboard served over plain HTTP.
async function copy(button, text) {
  const give = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
  document.addEventListener("copy", give);
  const done = document.execCommand("copy");
  document.removeEventListener("copy", give);
  const copied = done || (await navigator.clipboard?.writeText(text).then(() => true, () => false));
  button.textContent = copied ? "Copied" : "Cannot copy";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Highlights the words that were searched for, and scrolls the first into view, also within a long block.
function showMatches(panel, typed) {
  const plain = (letter) => (plainLetters(letter).length === 1 ? plainLetters(letter) : letter); // offsets must hold
  const fold = (text) => text.replace(/[^\0-\x7f]/g, plain).toLowerCase();
  const [words, ranges] = [fold(typed).split(/\s+/).filter(Boolean), []];
  const walker = document.createTreeWalker(panel, NodeFilter.SHOW_TEXT);
  for (let node; words.length && ranges.length < MOST_MATCHES && (node = walker.nextNode()); ) {
    const text = node.parentElement.closest("pre, .prose")?.checkVisibility() ? fold(node.data) : "";
    for (const word of words) {
      for (let at = text.indexOf(word); at >= 0 && ranges.length < MOST_MATCHES; at = text.indexOf(word, at + word.length)) {
        ranges.push(new Range());
        ranges.at(-1).setStart(node, at);
        ranges.at(-1).setEnd(node, at + word.length);
      }
    }
  }
  CSS.highlights?.set("match", new Highlight(...ranges));
  for (let box = ranges[0]?.startContainer.parentElement; panel.contains(box); box = box.parentElement) {
    const below = ranges[0].getBoundingClientRect().bottom - box.getBoundingClientRect().top;
    if (below > box.clientHeight) box.scrollTop += below - box.clientHeight / 2;
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target, shownText(target));
  if (target.matches(".show-raw")) toggleRaw(target, JSON.parse(target.closest("[data-raw]").dataset.raw));
});
