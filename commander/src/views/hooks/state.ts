// React's view of the stores, the clock and the screen.
import { useCallback, useEffect, useState, useSyncExternalStore } from "react";
import { useStore } from "zustand";
import { registry } from "../../app";
import { preferences, remember } from "../../device/preferences";
import type { OutboxCommand, OutboxEntry } from "../../link/outbox";
import type { Attachment } from "../../link/transfer";

export const useMachines = () => useStore(registry.store, ({ machines }) => machines);

export const useOutbox = () => useStore(registry.outbox.store, ({ entries }) => entries);

export function usePreference(key: string): [string, (value: string) => void] {
  return [useStore(preferences, (all) => all[key] ?? ""), (value) => remember(key, value)];
}

/** Renders again at this interval, for text that tells the time. Null pauses it. */
export function useTick(ms: number | null): void {
  const [, setTicks] = useState(0);
  useEffect(() => {
    if (ms === null) return;
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), ms);
    return () => clearInterval(timer);
  }, [ms]);
}

export function useMedia(query: string): boolean {
  const subscribe = useCallback(
    (changed: () => void) => {
      const media = matchMedia(query);
      media.addEventListener("change", changed);
      return () => media.removeEventListener("change", changed);
    },
    [query],
  );
  return useSyncExternalStore(subscribe, () => matchMedia(query).matches);
}

export function useKeySet() {
  const [keys, setKeys] = useState<ReadonlySet<string>>(new Set());
  const toggle = useCallback(
    (key: string) =>
      setKeys((old) => new Set(old.has(key) ? [...old].filter((held) => held !== key) : [...old, key])),
    [],
  );
  const include = useCallback((more: string[]) => setKeys((old) => new Set([...old, ...more])), []);
  return { keys, toggle, include };
}

function watchVisibility(changed: () => void) {
  document.addEventListener("visibilitychange", changed);
  return () => document.removeEventListener("visibilitychange", changed);
}

export const useVisible = (): boolean =>
  useSyncExternalStore(watchVisibility, () => document.visibilityState === "visible");

/** The outbox's entries that match, for a form that holds its text until the laptop accepts it. */
export function useAttempts(matches: (entry: OutboxEntry) => boolean) {
  const attempts = useOutbox().filter(matches);
  function discard() {
    for (const { id } of attempts) registry.outbox.discard(id);
  }
  return {
    discard,
    sending: attempts.some(({ error }) => !error),
    refusal: attempts.at(-1)?.error,
    submit(machine: string, command: OutboxCommand, attachments?: Attachment[]) {
      discard();
      registry.outbox.submit(machine, command, attachments);
    },
  };
}
