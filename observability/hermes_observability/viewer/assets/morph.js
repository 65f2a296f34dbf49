// Brings a live element up to date with a fresh copy. Nodes that stay are not replaced or moved, so the scroll
// position, the focus and selected text all survive.
//   data-key   tells an element from its siblings        data-keep   its content is the script's, not the page's
const READERS_OWN = ["open", "aria-pressed", "tabindex"];

function morph(live, fresh) {
  if (live.nodeType !== Node.ELEMENT_NODE) {
    if (live.data !== fresh.data) live.data = fresh.data;
    return;
  }
  if (live.hasAttribute("data-keep")) return;
  for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.includes(name) || value === live.getAttribute(name)) continue;
    if (value === null) live.removeAttribute(name);
    else live.setAttribute(name, value);
  }
  if (!live.dataset.load) morphChildren(live, fresh);
}

function morphChildren(live, fresh) {
  const known = byKey(live);
  const wanted = [...byKey(fresh)].map(([key, node]) => {
    if (known.has(key)) morph(known.get(key), node);
    return known.get(key) ?? node;
  });
  arrangeChildren(live, wanted);
}

function arrangeChildren(parent, wanted) {
  const kept = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Without a key, a node is the first, second or third of its tag and first class. Text goes with the element before it.
function byKey(parent) {
  const [nodes, seen] = [new Map(), new Map()];
  let before = "";
  for (const node of parent.childNodes) {
    const name = node.dataset ? (node.dataset.key ?? `${node.nodeName}.${node.classList[0]}`) : `text ${before}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    nodes.set((before = `${name} ${seen.get(name)}`), node);
  }
  return nodes;
}
