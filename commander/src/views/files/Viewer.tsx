// A file's content: text, an image, or why it is neither.

import { type CSSProperties, useMemo, useState } from "react";
import { LOW_DATA } from "../../device/preferences";
import { type Content, download, MAX_TEXT_BYTES } from "../../link/download";
import { splitLines } from "../../model/context";
import { baseName, bytes, count } from "../../model/format";
import { isImagePath } from "../../model/paths";
import type { Args } from "../../protocol/types";
import { useFetched } from "../hooks/fetched";
import { usePreference } from "../hooks/state";
import { useScope } from "../session/scope";
import { Empty } from "../shell/Empty";
import { CodeLine, languageOf } from "../text/Code";
import { CopyButton } from "../text/CopyButton";
import { LongList } from "./LongList";
import { Missing } from "./Missing";
import { Picture } from "./Picture";
import { useSheets } from "./sheets";

/** A minified file is one line, which would otherwise be one row as tall as a house. */
const LINE_CHARACTERS = 3000;

export type FileSource = Omit<Args<"read_file">, "session">;

export function ClippedLine(props: Parameters<typeof CodeLine>[0]) {
  const rest = props.code.length - LINE_CHARACTERS;
  if (rest <= 0) return <CodeLine {...props} />;
  return (
    <>
      <CodeLine {...props} code={props.code.slice(0, LINE_CHARACTERS)} />
      <span className="tag">and {count(rest, "more character")}</span>
    </>
  );
}

/** Makes the column of line numbers wide enough for the highest. */
export const gutterFor = (highest: number) => ({ "--digits": String(highest).length }) as CSSProperties;

function Lines({
  content,
  path,
  line,
}: {
  content: Content & { kind: "text" };
  path: string;
  line?: number;
}) {
  const { text, size, complete } = content;
  const lines = useMemo(() => splitLines(text), [text]);
  if (size === 0) return <Empty title="This file is empty" />;
  const head = (
    <>
      {!complete && (
        <p className="callout">
          This is the first {bytes(MAX_TEXT_BYTES)} of {bytes(size)}. Read the rest on the laptop.
        </p>
      )}
      {complete && line !== undefined && line > lines.length && (
        <p className="callout">It has no line {line}.</p>
      )}
      {complete && (
        <div className="line">
          <p className="hint grow">
            {count(lines.length, "line")} · {bytes(size)}
          </p>
          <CopyButton text={text} label="Copy file" />
        </div>
      )}
    </>
  );
  return (
    <LongList label="Content" rows={lines} head={head} reveal={line && line <= lines.length ? line - 1 : -1}>
      {(code, index) => (
        <div
          key={index}
          className="diff-line source"
          style={gutterFor(lines.length)}
          aria-current={index + 1 === line ? "location" : undefined}
        >
          <span className="number">{index + 1}</span>
          <code>
            <ClippedLine code={code} language={languageOf(path)} />
          </code>
        </div>
      )}
    </LongList>
  );
}

interface Props {
  source: FileSource;
  line?: number;
  /** It is one side of a comparison, and shares the screen with the other. */
  caption?: string;
}

export function Viewer({ source, line, caption }: Props) {
  const { machine, session } = useScope();
  const { open } = useSheets();
  const [lowData] = usePreference(LOW_DATA);
  const [tapped, setTapped] = useState(false);
  const isWanted = !(caption && lowData && isImagePath(source.path)) || tapped;
  const fetched = useFetched<Content>(
    isWanted ? source : null,
    source.seq === undefined && session.checkpoints.version,
    (options, unlock) =>
      download(machine.link.channel, { session: session.id, ...source, ...unlock }, options),
  );
  const content = fetched.data;
  if (!isWanted)
    return (
      <button type="button" className="button" onClick={() => setTapped(true)}>
        Show the image {caption?.toLowerCase()}
      </button>
    );
  if (!content)
    return (
      <Missing fetched={fetched}>
        {!source.side && (
          <button
            type="button"
            className="link"
            onClick={() => open({ kind: "search", query: baseName(source.path), line })}
          >
            Search for its name
          </button>
        )}
      </Missing>
    );
  if (content.kind === "image") {
    const name = [baseName(source.path), caption?.toLowerCase()].filter(Boolean).join(", ");
    const picture = <Picture image={content.image} name={name} caption={caption} />;
    return caption ? picture : <div className="scroll padded-view">{picture}</div>;
  }
  if (caption)
    return (
      <p className="hint">
        <strong>{caption}</strong> {bytes(content.size)}
      </p>
    );
  if (content.kind === "text") return <Lines content={content} path={source.path} line={line} />;
  return <Empty title="A binary file">Its {bytes(content.size)} are neither text nor an image.</Empty>;
}
