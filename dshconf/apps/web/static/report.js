// A sweep's report lies in a frame with an origin of its own. This page's address names its view, and the theme follows.

// Tuning has a report for each phase, in a folder below its own.
const PHASE_IN_PATH = /^\/report\/\w+\/[^/]+\/([a-z-]+)\/report\.html$/;
const PHASE_IN_HASH = /^#read\?.*&phase=([a-z-]+)$/;

export function mountReport(frame, signal) {
  const root = document.documentElement;
  const tell = (news) => frame.contentWindow.postMessage(news, "*");
  const tellTheme = () => tell({ theme: root.dataset.theme ?? "" });
  const tellView = () => tell({ hash: location.hash });
  const followView = ({ source, data }) => {
    if (source !== frame.contentWindow || !/^#(read\?|tasks$)/.test(data?.hash)) return;
    const phase = data.hash.startsWith("#read?") && PHASE_IN_PATH.exec(data.path)?.[1];
    history.replaceState(null, "", phase ? `${data.hash}&phase=${phase}` : data.hash);
  };
  const themes = new MutationObserver(tellTheme);
  if (location.hash.startsWith("#read?")) document.querySelector("[aria-controls=report]").click();
  const linked = PHASE_IN_HASH.exec(location.hash)?.[1];
  const openPhase = () => frame.contentWindow.location.replace(new URL(`${linked}/report.html`, frame.src));
  if (linked) frame.addEventListener("load", openPhase, { signal, once: true }); // a frame that is loading may ignore it
  themes.observe(root, { attributeFilter: ["data-theme"] });
  signal.addEventListener("abort", () => themes.disconnect());
  frame.addEventListener("load", () => (tellTheme(), tellView()), { signal });
  addEventListener("hashchange", tellView, { signal });
  addEventListener("message", followView, { signal });
}
