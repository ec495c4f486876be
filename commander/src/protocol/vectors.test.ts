import { describe, expect, test } from "vitest";
import vectors from "../../../tests/vectors.json";
import {
  channelKey,
  context,
  decode,
  encode,
  exchangeKey,
  isSigned,
  seal,
  sign,
  signerId,
  unseal,
} from "./crypto";
import { batchContext, commandContext, stateContext } from "./envelopes";
import { beginPairing, invitationId, invitationKey, otherRelay, parseLink } from "./pairing";
import type { BatchEnvelope, CommandEnvelope, PairRequest, StateEnvelope } from "./wire";

const { machine, device, invitation } = vectors;

function boundTo(purpose: string, envelope: unknown): Uint8Array {
  if (purpose === "state") return stateContext(machine.id, envelope as StateEnvelope);
  if (purpose === "events") return batchContext(machine.id, envelope as BatchEnvelope);
  if (purpose === "command" || purpose === "reply")
    return commandContext(machine.id, envelope as CommandEnvelope, purpose);
  return context(purpose, machine.id, invitation.id);
}

describe("the vectors shared with Python", () => {
  test.each([machine, device])("public keys of $id", (party) => {
    expect(signerId(decode(party.seed))).toBe(party.id);
    expect(exchangeKey(decode(party.exchange_secret))).toBe(party.exchange_key);
  });

  test("channel key", () => {
    const key = channelKey(decode(device.exchange_secret), machine.exchange_key, machine.id, device.id);
    expect(encode(key)).toBe(vectors.channel_key);
  });

  test("pairing link", () => {
    const link = parseLink(invitation.link);
    expect(link.machine).toBe(machine.id);
    expect(invitationId(link.secret)).toBe(invitation.id);
    expect(encode(invitationKey(link.secret))).toBe(invitation.key);
  });

  test.each(vectors.signatures)(
    "signature of $fields.0",
    ({ signer, fields: [purpose = "", ...fields], signature }) => {
      const party = signer === "machine" ? machine : device;
      expect(sign(decode(party.seed), context(purpose, ...fields))).toBe(signature);
      expect(isSigned(party.id, context(purpose, ...fields), signature)).toBe(true);
      expect(isSigned(party.id, context("other", ...fields), signature)).toBe(false);
    },
  );

  test.each(vectors.sealed)("sealed $purpose", ({ purpose, key, bound_to, plain, envelope }) => {
    const bound = boundTo(purpose, envelope);
    expect(new TextDecoder().decode(bound)).toBe(bound_to);
    expect(seal(decode(key), JSON.parse(plain), bound, decode(vectors.nonce))).toBe(envelope.body);
    expect(unseal(decode(key), envelope.body, bound)).toEqual(JSON.parse(plain));
    expect(() => unseal(decode(key), envelope.body, context("other"))).toThrow("altered");
  });
});

describe("pairing", () => {
  function answerAs(seed: string) {
    const { envelope, finish } = beginPairing(parseLink(invitation.link), "Phone", "https://pulse.example");
    const key = decode(invitation.key);
    const request = unseal<PairRequest>(key, envelope.body, boundTo("pair", envelope));
    const binding = sign(
      decode(seed),
      context("binding", machine.exchange_key, request.device, request.exchange_key),
    );
    const grant = { name: "Laptop", exchange_key: machine.exchange_key, binding, permit: "permit" };
    return { request, finish: () => finish(seal(key, grant, boundTo("grant", envelope))) };
  }

  test("both sides arrive at one channel key", () => {
    const { request, finish } = answerAs(machine.seed);
    const theirs = channelKey(
      decode(machine.exchange_secret),
      request.exchange_key,
      machine.id,
      request.device,
    );
    expect(finish().channelKey).toBe(encode(theirs));
  });

  test("someone who only saw the link cannot answer for the machine", () => {
    expect(answerAs(device.seed).finish).toThrow("came from a different machine");
  });

  test.each([
    ["hello", "is incomplete"],
    [invitation.link.slice(0, -1), "is incomplete"],
    [`${invitation.link}.https://elsewhere.example`, "is incomplete"],
    [invitation.link.replace("pair=1", "pair=2"), "another version"],
  ])("the link %s is refused", (link, reason) => {
    expect(() => parseLink(link)).toThrow(reason);
  });
});

describe("the relay of a link", () => {
  const app = { origin: "https://app.example", relay: "https://relay.example" };

  test.each([
    ["", undefined],
    ["https://app.example/", undefined],
    ["https://app.example/?relay=https://evil.example", undefined],
    ["https://relay.example/", undefined],
    ["https://other.example/?relay=https://relay.example", undefined],
    [" https://Desk.tail1.ts.net:8443/", "https://desk.tail1.ts.net:8443"],
    ["https://app.example@evil.example/", "https://evil.example"],
    ["https://other.example/?relay=https://far.example", "https://far.example"],
  ])("at %s is %s", (address, relay) => {
    expect(otherRelay(`${address}#pair=1.a.b`, app)).toBe(relay);
  });

  test.each([
    ["http://192.168.1.7:3001/", "plain HTTP"],
    ["http://localhost:3001/", "only a browser on that machine"],
    ["https://*.example/", "plain host name"],
    ["https://a;script-src/", "plain host name"],
    ["https://other.example/?relay=javascript:x", "plain host name"],
    ["desk.example/", "no usable address"],
  ])("at %s is refused", (address, reason) => {
    expect(() => otherRelay(`${address}#pair=1.a.b`, app)).toThrow(reason);
  });
});

test("a body too large for one call's arguments survives encoding", () => {
  const data = Uint8Array.from({ length: 300_001 }, (_, index) => index % 251);
  expect(decode(encode(data)).every((byte, index) => byte === data[index])).toBe(true);
});
