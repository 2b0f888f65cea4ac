if (parent !== window) {
  const tell = () => parent.postMessage({ height: document.documentElement.offsetHeight }, "*");
  Object.assign(document.body.style, { maxWidth: "none", padding: "0.8rem 1rem" });
  new ResizeObserver(tell).observe(document.documentElement);
  // The page's script asks when it starts, which may be after this one has told it.
  addEventListener("message", tell);
  // A request from this frame would lack the page's cookie.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]")?.getAttribute("href");
    if (!link) return;
    event.preventDefault();
    parent.postMessage({ link }, "*");
  });
}
