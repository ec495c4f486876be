// Reads what relay/protocol/packing.py writes.
import { inflateSync } from "fflate";
import { PACKING_DICTIONARY } from "./wire";

const MARK = 1;
const TEXT = "\0";
const dictionary = new TextEncoder().encode(PACKING_DICTIONARY);
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** The JSON in an opened body, whether or not it was packed. */
export function unpack(plain: Uint8Array): string {
  if (plain[0] !== MARK) return decoder.decode(plain);
  const end = plain.indexOf(MARK, 1);
  const texts = decoder.decode(plain.subarray(1, end)).split(TEXT);
  const structure = decoder.decode(inflateSync(plain.subarray(end + 1), { dictionary }));
  let next = 0;
  return structure.replaceAll(TEXT, () => `"${texts[next++]}"`);
}
