// What the user has begun and not sent, held until the page is closed.
import { createStore } from "zustand/vanilla";

export const kept = createStore<Record<string, unknown>>(() => ({}));

export const attachedKey = (draft: string): string => `${draft}:attached`;

export const discardAttached = (draft: string): void => kept.setState({ [attachedKey(draft)]: undefined });
