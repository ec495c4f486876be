import { expect, test } from "vitest";
import { decode } from "./crypto";
import { unpack } from "./packing";

test("what the laptop packed comes back as it was", () => {
  const packed = decode("Ae-7v8OpIFwiJCZcIiBcXCBcdTAwMDBcdTAwMDEAYgGLhjrKEGvhkGuIKB7g7jdC-BNoG0NsbSwA");
  expect(JSON.parse(unpack(packed))).toEqual([
    { seq: 1, type: "text", id: "m1", text: '\ufeff\u00e9 "$&" \\ \u0000\u0001' },
    { seq: 2, flags: ["", "b"] },
  ]);
});
