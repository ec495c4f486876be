// What outlives the page, in IndexedDB. This module touches no DOM, so a service worker can import it.
import { createStore, del, entries, get, keys, set } from "idb-keyval";

/**
 * The format of each database's records. Records of another format are ignored, so raising one loses them.
 * `memories`, the cached state, holds wire models. A field that they gain needs a default in `protocol/defaults.ts`,
 * not a new format.
 */
const FORMATS = {
  pairings: 1,
  memories: 2,
  outbox: 1,
  push: 1,
  badge: 1,
  relay: 1,
  tap: 1,
  conversations: 1,
};

interface Stored<T> {
  format: number;
  value: T;
}

export interface KeyValueStore<T> {
  all(): Promise<T[]>;
  put(key: string, value: T): Promise<void>;
  remove(key: string): Promise<void>;
}

/** For records that are too large to read all at once. */
export interface LargeStore<T> extends KeyValueStore<T> {
  keys(): Promise<string[]>;
  get(key: string): Promise<T | undefined>;
}

/** One database per kind of record, so that adding a kind never needs an upgrade of the others. */
export function openKeyValueStore<T>(name: keyof typeof FORMATS): LargeStore<T> {
  const format = FORMATS[name];
  const store = createStore(`pulse-${name}`, "records");
  return {
    async all() {
      const records = await entries<string, Stored<T>>(store);
      return records.flatMap(([, record]) => (record.format === format ? [record.value] : []));
    },
    keys: () => keys<string>(store),
    async get(key) {
      const record = await get<Stored<T>>(key, store);
      return record?.format === format ? record.value : undefined;
    },
    put: (key, value) => set(key, { format, value }, store),
    remove: (key) => del(key, store),
  };
}
