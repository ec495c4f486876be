/** Less than this is the browser's own bars coming and going. */
const KEYBOARD_PX = 140;

/** Marks the page while a keyboard is up, and fits the app above it. Android shrinks the page, but iOS covers it. */
export function followViewport(): void {
  const viewport = window.visualViewport;
  if (!viewport) return;
  const root = document.documentElement;
  let whole = { width: root.clientWidth, height: root.clientHeight };
  const fit = () => {
    const { clientWidth: width, clientHeight: height } = root;
    const isTyping = document.activeElement?.matches("input, textarea") ?? false;
    if (!isTyping || width !== whole.width || height > whole.height) whole = { width, height };
    const isCovered = viewport.scale <= 1.01 && height - viewport.height > KEYBOARD_PX;
    root.toggleAttribute("data-keyboard", isCovered || whole.height - height > KEYBOARD_PX);
    root.style.setProperty("--visible-height", isCovered ? `${viewport.height}px` : null);
    root.style.setProperty("--visible-top", isCovered ? `${viewport.offsetTop}px` : null);
  };
  viewport.addEventListener("resize", fit);
  viewport.addEventListener("scroll", fit);
}
