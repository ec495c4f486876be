import { createContext, type ReactNode, useEffect, useRef } from "react";
import { patternOf } from "../../model/search";

const MAX_MARKS = 200;

/** The words that a search found here. Whatever would fold them away or cut them off shows them. */
export const Sought = createContext<string | null>(null);

/** A match may run across elements, as it does in highlighted code. */
function rangesIn(root: Element, query: string): Range[] {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes: { node: Node; start: number }[] = [];
  let text = "";
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    nodes.push({ node, start: text.length });
    text += node.textContent;
  }
  const ranges: Range[] = [];
  for (const { index, 0: match } of text.matchAll(patternOf(query))) {
    const first = nodes.findLast(({ start }) => start <= index);
    const last = nodes.findLast(({ start }) => start < index + match.length);
    if (!match || !first || !last) continue;
    const range = new Range();
    range.setStart(first.node, index - first.start);
    range.setEnd(last.node, index + match.length - last.start);
    if (ranges.push(range) === MAX_MARKS) break;
  }
  return ranges;
}

/** Centres it in each box that scrolls, from the innermost out. */
function scrollTo(range: Range): void {
  for (let box = range.startContainer.parentElement; box; box = box.parentElement) {
    if (!box.matches(".output, .scroll")) continue;
    const { top, height } = box.getBoundingClientRect();
    box.scrollTop += range.getBoundingClientRect().top - top - height / 2;
  }
}

interface Props {
  query: string;
  /** Whether to keep the first match in view, while the text loads and the rows around it are measured. */
  follows: boolean;
  children: ReactNode;
}

/** Marks `query` in whatever its children show, without changing their elements. */
export function Marked({ query, follows, children }: Props) {
  const root = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = root.current;
    if (!element) return;
    let frame = 0;
    const mark = () => {
      const ranges = rangesIn(element, query);
      CSS.highlights?.set("found", new Highlight(...ranges));
      if (follows && ranges[0]) scrollTo(ranges[0]);
    };
    const markSoon = () => {
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(mark);
    };
    const [changes, sizes] = [new MutationObserver(markSoon), new ResizeObserver(markSoon)];
    changes.observe(element, { childList: true, characterData: true, subtree: true });
    sizes.observe(element.closest(".thread") ?? element);
    return () => {
      cancelAnimationFrame(frame);
      changes.disconnect();
      sizes.disconnect();
      CSS.highlights?.delete("found");
    };
  }, [query, follows]);
  return (
    <div ref={root}>
      <Sought value={query}>{children}</Sought>
    </div>
  );
}
