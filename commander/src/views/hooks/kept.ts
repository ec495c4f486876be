import type { SetStateAction } from "react";
import { useStore } from "zustand";
import { kept } from "../../device/kept";

/** Like `useState`, but it outlives the component and is shared by all that use the key. */
export function useKept<T>(key: string, initial: T): [T, (next: SetStateAction<T>) => void] {
  const value = (useStore(kept, (all) => all[key]) as T | undefined) ?? initial;
  function set(next: SetStateAction<T>) {
    kept.setState((all) => ({
      [key]: next instanceof Function ? next((all[key] as T | undefined) ?? initial) : next,
    }));
  }
  return [value, set];
}
