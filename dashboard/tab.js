// The viewer runs in a sandboxed frame with no origin and no network, so it never sees the dashboard's login.
// This component fetches its pages for it, and keeps its address in the dashboard's own.
(() => {
  "use strict";
  const NAME = "hermes-observability";
  const { React, authedFetch } = window.__HERMES_PLUGIN_SDK__;

  async function get(path) {
    const response = await authedFetch(`/api/plugins/${NAME}/${path}`);
    const text = await response.text();
    if (response.status === 401 || response.redirected) throw new Error("Your login has ended. Reload this page to sign in.");
    if (response.headers.get("content-type")?.startsWith("text/html")) return { ok: response.ok, text };
    throw new Error(`The dashboard answered ${response.status}. Reload this page; if the tab is new, restart it.`);
  }

  function isDark(element) {
    const pen = document.createElement("canvas").getContext("2d");
    pen.fillStyle = getComputedStyle(element).color;
    pen.fillRect(0, 0, 1, 1);
    return pen.getImageData(0, 0, 1, 1).data[1] > 127;
  }

  function serve(frame, signal) {
    const send = (message) => frame.contentWindow?.postMessage(message, "*");
    let shown = location.hash;
    const tell = () => send({ address: (shown = location.hash).slice(1) || "/", dark: isDark(frame) });
    // The dashboard's own links change the address without an event.
    const clicked = () => setTimeout(() => location.hash !== shown && tell());
    const fit = () => (frame.style.height = `${Math.max(420, innerHeight - frame.getBoundingClientRect().top - 16)}px`);
    const answer = ({ source, data }) => {
      if (source !== frame.contentWindow) return;
      if (data.type === "ready") tell();
      if (data.type === "go") location.hash = data.address;
      if (data.type === "note") {
        history[data.push ? "pushState" : "replaceState"](history.state, "", `#${data.address}`);
        shown = location.hash;
      }
      if (data.type === "page") {
        get(`page?address=${encodeURIComponent(data.address)}`).then(
          (page) => send({ id: data.id, page }),
          (error) => send({ id: data.id, error: error.message }),
        );
      }
    };
    addEventListener("message", answer, { signal });
    addEventListener("hashchange", tell, { signal });
    addEventListener("click", clicked, { signal, capture: true });
    addEventListener("resize", fit, { signal });
    fit();
  }

  function Tab() {
    const frame = React.useRef(null);
    const [problem, setProblem] = React.useState("");
    React.useEffect(() => {
      const element = frame.current;
      const stop = new AbortController();
      serve(element, stop.signal);
      get("").then(
        ({ text }) => (element.srcdoc = text),
        (error) => setProblem(error.message),
      );
      return () => stop.abort();
    }, []);
    if (problem) return React.createElement("p", { role: "alert" }, problem);
    return React.createElement("iframe", {
      ref: frame,
      title: "Traces",
      sandbox: "allow-scripts allow-forms allow-popups allow-popups-to-escape-sandbox",
      style: { width: "100%", border: 0, borderRadius: 8, display: "block", flex: "none" },
    });
  }

  window.__HERMES_PLUGINS__.register(NAME, Tab);
})();
