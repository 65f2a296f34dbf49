"use strict";
// A host gives the pages and keeps the address:
//   page(address) -> {ok, text}    go(address): open it    watch(callback)
//   note(address, push): show it in the URL; with `push`, as a new entry in the history

function inLocation(home) {
  return {
    go: (address) => (location.hash = address),
    note: (address, push) => history[push ? "pushState" : "replaceState"](null, "", `#${address}`),
    watch(open) {
      const tell = () => open(location.hash.slice(1) || home);
      addEventListener("hashchange", tell);
      tell();
    },
  };
}

// Storage throws in a sandboxed frame and where the user forbids it. Values then last until the page is left.
const remembered = {
  values: {},
  get(name) {
    try {
      return localStorage.getItem(name) ?? this.values[name];
    } catch {
      return this.values[name];
    }
  },
  set(name, value) {
    try {
      localStorage.setItem(name, value);
    } catch {
      this.values[name] = value;
    }
  },
};

function serverHost() {
  const takeToken = () => {
    const link = /^#token=([\w-]+)(.*)$/.exec(location.hash);
    if (!link) return;
    remembered.set("offered", link[1]);
    history.replaceState(null, "", `#${link[2] || "/"}`);
  };
  addEventListener("hashchange", takeToken);
  takeToken();
  const ask = (address, headers) =>
    fetch(`page?address=${encodeURIComponent(address)}`, { headers }).catch(() => {
      throw new Error("The viewer has stopped, so this page is out of date. Run hermes trace view again.");
    });
  return {
    ...inLocation("/"),
    async page(address) {
      // All tabs share the token, so a link's replaces it only once the server has accepted that one.
      let response;
      for (const token of new Set([remembered.get("token") ?? remembered.get("offered"), remembered.get("offered")])) {
        response = await ask(address, { Authorization: `Bearer ${token}` });
        if (response.status === 401) continue;
        remembered.set("token", token);
        break;
      }
      if (response.status === 500) throw new Error("This page failed. The viewer's terminal shows why.");
      return { ok: response.ok, text: await response.text() };
    },
  };
}

function tabHost() {
  const asked = new Map();
  let count = 0;
  const send = (message) => parent.postMessage(message, "*");
  return {
    go: (address) => send({ type: "go", address }),
    note: (address, push) => send({ type: "note", address, push }),
    page(address) {
      send({ type: "page", address, id: ++count });
      return new Promise((resolve, reject) => asked.set(count, { resolve, reject }));
    },
    watch(open) {
      addEventListener("message", ({ source, data }) => {
        if (source !== parent) return;
        if (data.address) {
          document.documentElement.dataset.theme ??= data.dark ? "dark" : "light";
          open(data.address);
        } else if (data.page) asked.get(data.id)?.resolve(data.page);
        else asked.get(data.id)?.reject(new Error(data.error));
        asked.delete(data.id);
      });
      send({ type: "ready" });
    },
  };
}

function fileHost() {
  const pages = new Map([...document.querySelectorAll("template")].map((page) => [page.dataset.address, page]));
  const turns = [...pages.keys()].filter((address) => address.startsWith("/trace/"));
  const find = (address) => {
    const path = address.replace(/[?&](span|turn|find|problems)=.*/, "");
    return pages.get(path) ?? pages.get(path.startsWith("/trace/") && turns.find((turn) => turn.startsWith(path)));
  };
  // The file has each message once, under the first call that sent it.
  const earlierMessages = (call) => {
    const parts = [];
    let request = find(call).content.querySelector(".request");
    for (let before = Number(request.dataset.first); before; before = Math.min(before, request.dataset.first)) {
      request = find(request.dataset.previous).content.querySelector(".request");
      const messages = [...request.querySelectorAll(":scope > .message")];
      parts.push(messages.slice(0, Math.max(0, before - request.dataset.first)));
    }
    return parts.reverse().flat().map((message) => ((message.open = true), message.outerHTML)).join("");
  };
  return {
    ...inLocation(pages.keys().next().value),
    lacks: (address) => !find(address),
    async page(address) {
      const [, call] = /^(.*)\/messages\?/.exec(address) ?? [];
      if (call) return { ok: true, text: earlierMessages(call) };
      if (!find(address)) throw new Error("That page is not part of this file.");
      return { ok: true, text: find(address).innerHTML };
    },
  };
}

const host = { server: serverHost, tab: tabHost, file: fileHost }[document.documentElement.dataset.host]();
