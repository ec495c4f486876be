import { type RefObject, useLayoutEffect, useState } from "react";

/** About the time that a person needs to notice a change and hold back a tap. */
const SETTLE_MS = 500;
const TOLERANCE_PX = 4;

/** Where the element is laid out, whatever the scroll position and any swipe. */
function layoutTop(element: HTMLElement | null): number {
  return element ? element.offsetTop + layoutTop(element.offsetParent as HTMLElement | null) : 0;
}

let isFirstFrame = false;

/** What `render` draws replaces nothing that a thumb could be aiming at. After a reload it does. */
export function asFirstFrame(render: () => void): void {
  const [navigation] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
  isFirstFrame = navigation?.type === "navigate";
  render();
  isFirstFrame = false;
}

/** False for a moment after the element appears in an open page, and after anything but the user's scrolling moves it. */
export function useLayoutStable(ref: RefObject<HTMLElement | null>): boolean {
  const [stable, setStable] = useState(isFirstFrame);

  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    const scroller = element.closest(".scroll");
    const measure = () => ({
      top: layoutTop(element),
      onScreen: layoutTop(element) - (scroller?.scrollTop ?? 0),
      length: scroller?.scrollHeight ?? 0,
    });
    let last = measure();
    let timer = setTimeout(setStable, SETTLE_MS, true);

    const check = () => {
      const now = measure();
      const shifted = Math.abs(now.top - last.top) > TOLERANCE_PX;
      // A list that gets shorter while scrolled to its end slides down.
      const slid = now.length < last.length && Math.abs(now.onScreen - last.onScreen) > TOLERANCE_PX;
      last = now;
      if (!shifted && !slid) return;
      setStable(false);
      clearTimeout(timer);
      timer = setTimeout(setStable, SETTLE_MS, true);
    };
    const mutations = new MutationObserver(check);
    const sizes = new ResizeObserver(check);
    mutations.observe(document.body, {
      childList: true,
      subtree: true,
      characterData: true,
      attributeFilter: ["open"],
    });
    sizes.observe(scroller ?? document.body);
    scroller?.addEventListener("scroll", check, { passive: true });
    return () => {
      clearTimeout(timer);
      mutations.disconnect();
      sizes.disconnect();
      scroller?.removeEventListener("scroll", check);
    };
  }, [ref]);

  return stable;
}
