// Files and images from the laptop.
import { decode } from "../protocol/crypto";
import { PulseError } from "../protocol/errors";
import type { Args } from "../protocol/types";
import type { CallOptions, Channel } from "./channel";

export const MAX_TEXT_BYTES = 2_000_000;
/** Never SVG: opened from its blob address, it would run scripts beside this app's keys. */
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export type Source = Args<"read_file"> | Args<"read_image">;

export type Content = { size: number } & (
  | { kind: "text"; text: string; complete: boolean }
  | { kind: "image"; image: Blob }
  /** It is not fetched beyond its first chunk. */
  | { kind: "binary" }
);

const lastTurns = new WeakMap<Channel, Promise<unknown>>();

/** Runs after all that was asked for before it, so that downloads leave most of the link to cards and stops. */
export function inTurn<T>(channel: Channel, request: () => Promise<T>): Promise<T> {
  const answer = (lastTurns.get(channel) ?? Promise.resolve()).then(request);
  lastTurns.set(
    channel,
    answer.catch(() => null),
  );
  return answer;
}

export async function download(channel: Channel, source: Source, options: CallOptions): Promise<Content> {
  const chunkAt = (offset: number) =>
    inTurn(channel, () =>
      "image" in source
        ? channel.call("read_image", { ...source, offset }, options)
        : channel.call("read_file", { ...source, offset }, options),
    );
  let chunk = await chunkAt(0);
  const { size, media_type: type } = chunk;
  const isImage = IMAGE_TYPES.includes(type);
  if (!isImage && type !== "text/plain") return { kind: "binary", size };

  const parts = [new Uint8Array(decode(chunk.data))];
  while (chunk.next !== null && (isImage || chunk.next < MAX_TEXT_BYTES)) {
    chunk = await chunkAt(chunk.next);
    // A log that grows is still the same text as far as it was read.
    if (isImage ? chunk.size !== size : chunk.size < size)
      throw new PulseError("conflict", "The file changed while it was being fetched");
    parts.push(new Uint8Array(decode(chunk.data)));
  }
  if (isImage) return { kind: "image", size, image: new Blob(parts, { type }) };
  // Git keeps a byte-order mark in its diffs, so the text must too.
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(await new Blob(parts).arrayBuffer());
  return { kind: "text", size, text, complete: chunk.next === null };
}
