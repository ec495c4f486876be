// The mirror of relay/protocol/crypto.py. It avoids `crypto.subtle`, which a plain-HTTP page lacks.
import { xchacha20poly1305 } from "@noble/ciphers/chacha.js";
import { ed25519, x25519 } from "@noble/curves/ed25519.js";
import { blake2b } from "@noble/hashes/blake2.js";
import { concatBytes, randomBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { PulseError } from "./errors";
import { unpack } from "./packing";

export const VERSION = 1;
const NONCE_BYTES = 24;
/** Engines limit how many arguments one call may take. */
const SPREAD_LIMIT = 8192;

export function encode(data: Uint8Array): string {
  let binary = "";
  for (let start = 0; start < data.length; start += SPREAD_LIMIT) {
    binary += String.fromCharCode(...data.subarray(start, start + SPREAD_LIMIT));
  }
  return btoa(binary).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export function decode(text: string): Uint8Array {
  const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
  const data = new Uint8Array(binary.length);
  for (let index = 0; index < data.length; index++) data[index] = binary.charCodeAt(index);
  return data;
}

export const newSecret = (): Uint8Array => randomBytes(32);

/** An `Id` may not start with a hyphen. */
export const newId = (): string => `c${encode(randomBytes(15))}`;

export function context(purpose: string, ...fields: (string | number)[]): Uint8Array {
  return utf8ToBytes([`pulse/${VERSION}/${purpose}`, ...fields].join("\n"));
}

export function derive(secret: Uint8Array, label: Uint8Array): Uint8Array {
  return blake2b(label, { key: secret, dkLen: 32 });
}

/** Seals `value` as JSON. Only test vectors choose the nonce. */
export function seal(
  key: Uint8Array,
  value: unknown,
  boundTo: Uint8Array,
  nonce: Uint8Array = randomBytes(NONCE_BYTES),
): string {
  const plain = utf8ToBytes(JSON.stringify(value));
  return encode(concatBytes(nonce, xchacha20poly1305(key, nonce, boundTo).encrypt(plain)));
}

/** What opens was written by the laptop from a validated model, so its type is taken on trust. */
export function unseal<T>(key: Uint8Array, sealed: string, boundTo: Uint8Array): T {
  try {
    const data = decode(sealed);
    const cipher = xchacha20poly1305(key, data.subarray(0, NONCE_BYTES), boundTo);
    return JSON.parse(unpack(cipher.decrypt(data.subarray(NONCE_BYTES))));
  } catch {
    throw new PulseError("unauthorized", "A message was altered or sealed with another key");
  }
}

export const signerId = (seed: Uint8Array): string => encode(ed25519.getPublicKey(seed));

export const sign = (seed: Uint8Array, message: Uint8Array): string => encode(ed25519.sign(message, seed));

export function isSigned(signer: string, message: Uint8Array, signature: string): boolean {
  try {
    return ed25519.verify(decode(signature), message, decode(signer), { zip215: false });
  } catch {
    return false;
  }
}

export const exchangeKey = (secret: Uint8Array): string => encode(x25519.getPublicKey(secret));

export function channelKey(secret: Uint8Array, theirs: string, machine: string, device: string): Uint8Array {
  return derive(x25519.getSharedSecret(secret, decode(theirs)), context("channel", machine, device));
}
