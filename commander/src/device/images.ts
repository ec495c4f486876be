// Prepares a photo or screenshot for a slow uplink.
import type { Attachment } from "../link/transfer";
import { newId } from "../protocol/crypto";

/** Models scale larger images down anyway. */
const MAX_EDGE = 1600;
const SMALL_BYTES = 400_000;

async function shrink(file: Blob): Promise<Blob> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error("That file is not an image that this browser can read.");
  });
  const scale = Math.min(1, MAX_EDGE / Math.max(bitmap.width, bitmap.height));
  // A JPEG is always redrawn, which leaves the photo's location behind.
  if (scale === 1 && file.size <= SMALL_BYTES && /^image\/(png|gif|webp)$/.test(file.type)) return file;
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = canvas.getContext("2d");
  if (!context) throw new Error("This browser cannot resize images.");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 });
}

export async function prepareImage(file: Blob): Promise<Attachment> {
  const image = await shrink(file);
  return { id: newId(), mediaType: image.type, data: new Uint8Array(await image.arrayBuffer()) };
}
