// Copy and Raw, on each block of recorded text. `data-raw` holds the text as JSON, which keeps every character.
const INVISIBLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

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
  }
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

document.addEventListener("click", ({ target }) => {
  const act = target.matches(".copy") ? copy : target.matches(".show-raw") && toggleRaw;
  if (act) act(target, JSON.parse(target.closest("[data-raw]").dataset.raw));
});
