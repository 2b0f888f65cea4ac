if (parent !== window) {
  const tell = () => parent.postMessage({ height: document.documentElement.offsetHeight }, "*");
  Object.assign(document.body.style, { maxWidth: "none", padding: "0.8rem 1rem" });
  new ResizeObserver(tell).observe(document.documentElement);
}
