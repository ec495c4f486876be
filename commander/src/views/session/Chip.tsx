import type { ReactNode } from "react";

interface Props {
  icon: ReactNode;
  title: string;
  detail?: string;
  onOpen(): void;
}

/** One of the things that share the bar above the conversation. Each opens a sheet. */
export function Chip({ icon, title, detail, onOpen }: Props) {
  return (
    <button type="button" className="chip" aria-haspopup="dialog" onClick={onOpen}>
      {icon}
      <span>
        <strong>{title}</strong> {detail && <small>{detail}</small>}
      </span>
    </button>
  );
}
