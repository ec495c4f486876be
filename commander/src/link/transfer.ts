// Bodies too large for one frame, in both directions.
import { encode } from "../protocol/crypto";
import type { Channel } from "./channel";

/** Small enough that little is sent again after a link has failed. */
const UPLOAD_CHUNK = 96_000;

export interface Attachment {
  id: string;
  mediaType: string;
  data: Uint8Array<ArrayBuffer>;
  /** Only of one that the agent gets as a file on the laptop. */
  name?: string;
}

export async function upload(channel: Channel, file: Attachment, signal?: AbortSignal): Promise<void> {
  // An empty file is one empty piece.
  for (let offset = 0; offset < (file.data.length || 1); offset += UPLOAD_CHUNK) {
    const data = encode(file.data.subarray(offset, offset + UPLOAD_CHUNK));
    await channel.call("upload", { upload: file.id, media_type: file.mediaType, offset, data }, { signal });
  }
}

export async function readBlob(
  channel: Channel,
  session: string,
  blob: string,
  signal?: AbortSignal,
): Promise<string> {
  let text = "";
  for (let offset: number | null = 0; offset !== null; ) {
    const chunk: { text: string; next: number | null } = await channel.call(
      "read_blob",
      { session, blob, offset },
      // Such a blob is only as long as the text that an event can hold.
      { signal, isShort: blob.startsWith("output:") },
    );
    text += chunk.text;
    offset = chunk.next;
  }
  return text;
}
