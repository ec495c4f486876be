// What happened since the user last looked.
import { Eye, X } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import { useStore } from "zustand";
import type { Feed } from "../../link/feed";
import { Reading } from "../../link/reading";
import { rootOf } from "../../model/changes";
import { ago, cost, count, relativeTo } from "../../model/format";
import type { Digest } from "../../protocol/wire";
import { OperationMark, UncertainMark } from "../files/OperationMark";
import { useSheets } from "../files/sheets";
import { useQuery } from "../hooks/commands";
import { useTick, useVisible } from "../hooks/state";
import { Sheet } from "../shell/Sheet";
import { Literal } from "../text/Literal";
import { Chip } from "./Chip";
import { useScope } from "./scope";

const TITLE = "Since you last looked";

function activityCounts({ file_count, command_count, failure_count, decision_count }: Digest): string[] {
  const counts = {
    file: file_count,
    command: command_count,
    failure: failure_count,
    decision: decision_count,
  };
  return Object.entries(counts).flatMap(([noun, amount]) => (amount > 0 ? count(amount, noun) : []));
}

function Part({ title, total, children }: { title: string; total: number; children: ReactNode[] }) {
  if (children.length === 0) return null;
  return (
    <>
      <dt>{total > children.length ? `${title}, the latest ${children.length} of ${total}` : title}</dt>
      {children}
    </>
  );
}

function Details({ digest }: { digest: Digest }) {
  const { machine, session } = useScope();
  const { open } = useSheets();
  const wanted = machine.info?.features.includes("summary")
    ? { session: session.id, after: digest.after }
    : null;
  const summary = useQuery(machine.link.channel, "summary", wanted);
  const lines = (texts: string[]) =>
    texts.map((text, index) => (
      <dd key={index}>
        <code>
          <Literal text={text} />
        </code>
      </dd>
    ));

  return (
    <dl className="digest">
      <dt>What it needs</dt>
      <dd>{digest.needs}</dd>
      <Part title="Failures" total={digest.failure_count}>
        {lines(digest.failures)}
      </Part>
      <Part title="Files" total={digest.file_count}>
        {digest.files.map(({ path, operation, uncertain }) => (
          <dd key={path}>
            <button
              type="button"
              className="file"
              onClick={() => open({ kind: "file", show: "diff", path, comparison: {} })}
            >
              <OperationMark operation={operation} />{" "}
              <code className="grow">
                <Literal text={relativeTo(rootOf(session), path)} />
              </code>
              {uncertain && <UncertainMark />}
            </button>
          </dd>
        ))}
      </Part>
      <Part title="Commands" total={digest.command_count}>
        {lines(digest.commands)}
      </Part>
      <Part title="Decisions" total={digest.decision_count}>
        {lines(digest.decisions)}
      </Part>
      {wanted && (
        <>
          <dt>Summary by a local model{summary.data && ` (${summary.data.model}), which may be wrong`}</dt>
          <dd className="verbatim">{summary.data?.text ?? summary.error ?? "Being written…"}</dd>
        </>
      )}
    </dl>
  );
}

export function CatchUp({ feed, shown }: { feed: Feed; shown: boolean }) {
  const { machine, session } = useScope();
  const { link } = machine;
  const isLooking = useVisible() && machine.status === "live";
  const reading = useMemo(
    () =>
      new Reading(
        link.channel,
        session.id,
        () => link.store.getState().mirror.sessions[session.id],
        () => feed.lastAlert(),
      ),
    [link, session.id, feed],
  );
  const { digest } = useStore(reading.store);
  const [open, setOpen] = useState(false);
  useTick(10_000);

  useEffect(() => {
    if (!isLooking) return;
    const looking = new AbortController();
    void reading.look(looking.signal);
    return () => looking.abort();
  }, [reading, isLooking]);

  if (open && !digest) setOpen(false);
  if (!shown || !digest) return null;
  const counts = [...activityCounts(digest), cost(digest)].join(" · ");
  return (
    <section className="catch-up" aria-label={TITLE}>
      <Chip icon={<Eye />} title={TITLE} detail={counts} onOpen={() => setOpen(true)} />
      <button type="button" className="icon" aria-label="Hide this summary" onClick={() => reading.dismiss()}>
        <X />
      </button>
      {open && (
        <Sheet title={TITLE} onClose={() => setOpen(false)}>
          <p className="hint">
            You last looked {ago(link.channel.now() - digest.since)}. {counts}
          </p>
          <Details key={digest.after} digest={digest} />
        </Sheet>
      )}
    </section>
  );
}
