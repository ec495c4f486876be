// Short-lived messages. They stand in the header, where they cover no control.
import { createStore } from "zustand/vanilla";

const SHOWN = 3;
/** Later news ends a failure, unless that is younger than this. */
const FAILURE_STAYS_MS = 1200;
const LIFETIME_MS = { good: 3500, plain: 3500, bad: 8000 };

interface Toast {
  id: number;
  at: number;
  tone: keyof typeof LIFETIME_MS;
  title: string;
  detail: string;
}

export const toasts = createStore<{ list: Toast[] }>(() => ({ list: [] }));

let lastId = 0;

export function toast(tone: Toast["tone"], title: string, detail = ""): void {
  const id = ++lastId;
  const at = Date.now();
  const stays = (shown: Toast) =>
    shown.tone !== "bad" || (tone !== "bad" && at - shown.at < FAILURE_STAYS_MS);
  toasts.setState(({ list }) => ({
    list: [...list.filter(stays), { id, at, tone, title, detail }].slice(-SHOWN),
  }));
  const remove = () => toasts.setState(({ list }) => ({ list: list.filter((shown) => shown.id !== id) }));
  setTimeout(remove, LIFETIME_MS[tone]);
}
