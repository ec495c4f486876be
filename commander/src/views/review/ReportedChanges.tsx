import { useQuery } from "../hooks/commands";
import { LongText } from "../session/LongText";
import { useScope } from "../session/scope";
import { Awaiting, Empty } from "../shell/Empty";
import { DiffView } from "../text/DiffView";

/** The session's diff in one piece, or one file's. It is all that a laptop without checkpoints can give. */
export function ReportedChanges({ path }: { path: string | null }) {
  const { machine, session } = useScope();
  const { version, problem } = session.checkpoints;
  const { data, error } = useQuery(machine.link.channel, "diff", { session: session.id, path }, [
    version,
    session.files_touched,
    session.state,
  ]);
  if (!data) return <Awaiting machine={machine} error={error} />;
  const olderGit = session.group
    ? "Changes since the group's starting commit."
    : "Changes since the last commit.";
  const source =
    data.source === "session"
      ? "Only what the agent's editing tools reported. Its commands may have changed more."
      : machine.info?.isOutdated && olderGit;
  return (
    <>
      {problem && <p className="callout">{problem}</p>}
      {data.diff.size === 0 ? (
        <Empty title={problem ? "No edits reported" : "No changes"} />
      ) : (
        <>
          {source && <p className="hint">{source}</p>}
          <LongText start={data.diff}>{(diff) => <DiffView diff={diff} foldAt={path ? 400 : 40} />}</LongText>
        </>
      )}
    </>
  );
}
