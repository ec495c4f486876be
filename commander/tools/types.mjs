// Writes src/protocol/wire.ts from the pydantic models. With --check, fails if that file is out of date.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

const TARGET = "src/protocol/wire.ts";

const json = execFileSync(".venv/bin/python", ["-m", "relay.protocol.schema"], {
  cwd: "..",
  encoding: "utf8",
});
const { "x-dictionary": dictionary, ...schema } = JSON.parse(json);
const field = (model, name) => schema.$defs[model].properties[name];
const unlessNull = ({ anyOf }) => anyOf.find(({ type }) => type !== "null");
const limits = {
  answer: field("Decide", "answers").items.maxLength,
  keys: field("Keys", "data").maxLength,
  message: field("Send", "text").maxLength,
  name: field("RenameDevice", "name").maxLength,
  note: field("Decide", "note").maxLength,
  query: field("Search", "query").maxLength,
  systemPrompt: unlessNull(field("Config-Output", "system_prompt")).maxLength,
  task: field("Start", "text").maxLength,
  title: field("Rename", "title").maxLength,
  turns: unlessNull(field("Config-Output", "max_turns")).maximum,
  upload: field("Upload", "offset").maximum,
};
const declarations = await compile(schema, "Wire", {
  additionalProperties: false,
  bannerComment: "// Generated from relay/protocol by `npm run types`. Do not edit.",
  ignoreMinAndMaxItems: true,
});
const types = `${declarations}
/** The most that the laptop accepts in the fields that the user fills in. */
export const LIMITS = ${JSON.stringify(limits, null, 2)};

export const PACKING_DICTIONARY = ${JSON.stringify(dictionary)};
`;

if (!process.argv.includes("--check")) {
  writeFileSync(TARGET, types);
} else if (readFileSync(TARGET, "utf8") !== types) {
  console.error(`${TARGET} no longer matches relay/protocol. Run \`npm run types\` in commander/.`);
  process.exit(1);
}
