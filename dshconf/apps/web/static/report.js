// A sweep's report lies in a frame with an origin of its own. This page's address names its view, and the theme follows.

export function mountReport(frame, signal) {
  const root = document.documentElement;
  const tell = (news) => frame.contentWindow.postMessage(news, "*");
  const tellTheme = () => tell({ theme: root.dataset.theme ?? "" });
  const tellView = () => tell({ hash: location.hash });
  const followView = ({ source, data }) => {
    if (source === frame.contentWindow && /^#(read\?|tasks$)/.test(data?.hash)) history.replaceState(null, "", data.hash);
  };
  const themes = new MutationObserver(tellTheme);
  if (location.hash.startsWith("#read?")) document.querySelector("[aria-controls=report]").click();
  themes.observe(root, { attributeFilter: ["data-theme"] });
  signal.addEventListener("abort", () => themes.disconnect());
  frame.addEventListener("load", () => (tellTheme(), tellView()), { signal });
  addEventListener("hashchange", tellView, { signal });
  addEventListener("message", followView, { signal });
}
