import { X } from "lucide-react";
import { createContext, type ReactNode, useContext, useEffect, useEffectEvent, useRef } from "react";
import { createPortal } from "react-dom";
import { closeOnBack } from "../../device/back";

interface Props {
  title: string;
  onClose(): void;
  children: ReactNode;
  footer?: ReactNode;
  tall?: boolean;
  /** The children lay themselves out, and do their own scrolling. */
  bare?: boolean;
}

/** Stands under the title of each sheet inside it. */
export const SheetBanner = createContext<ReactNode>(null);

const openSheets = new Set<HTMLElement>();

/** A sheet that another covers keeps its place, out of sight, until that closes. */
function coverAllButTop(): void {
  const top = [...openSheets].at(-1);
  document.querySelector("main")?.toggleAttribute("inert", top !== undefined);
  for (const layer of openSheets) {
    layer.inert = layer !== top;
    layer.ariaHidden = layer === top ? null : "true";
  }
}

/** Not a modal `<dialog>`, which would put the emergency stop out of reach. */
export function Sheet({ title, onClose, children, footer, tall = false, bare = false }: Props) {
  const panel = useRef<HTMLDivElement>(null);
  const banner = useContext(SheetBanner);
  const close = useEffectEvent(onClose);

  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    const layer = panel.current?.parentElement as HTMLElement;
    const release = closeOnBack(() => close());
    openSheets.add(layer);
    coverAllButTop();
    (panel.current?.querySelector<HTMLElement>("input:not([type=checkbox])") ?? panel.current)?.focus();
    return () => {
      release();
      openSheets.delete(layer);
      coverAllButTop();
      opener?.focus();
    };
  }, []);

  return createPortal(
    <div className="sheet-layer">
      <div className="scrim" aria-hidden="true" onClick={onClose} />
      <div ref={panel} className="sheet" data-tall={tall} role="dialog" aria-label={title} tabIndex={-1}>
        <div className="sheet-head">
          <h2>{title}</h2>
          <button type="button" className="icon" aria-label="Close" onClick={onClose}>
            <X />
          </button>
        </div>
        {banner}
        {bare ? (
          children
        ) : (
          // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
          <div className="sheet-body" tabIndex={0}>
            {children}
          </div>
        )}
        {footer && <div className="sheet-foot">{footer}</div>}
      </div>
    </div>,
    document.querySelector(".app") as HTMLElement,
  );
}
