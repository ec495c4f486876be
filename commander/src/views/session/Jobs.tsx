// The commands, schedules and asked agents that go on between the session's turns.
import { Activity, Bot, CalendarClock } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { LOW_DATA } from "../../device/preferences";
import { sessionHref } from "../../device/route";
import { ago } from "../../model/format";
import { plainOutput } from "../../model/output";
import { jobsText, jobTime } from "../../model/progress";
import { messageOf } from "../../protocol/errors";
import type { Job, JobOutput } from "../../protocol/wire";
import { toast } from "../../toasts";
import { useLayoutStable } from "../cards/layout-stable";
import { useCommand } from "../hooks/commands";
import { usePreference, useTick, useVisible } from "../hooks/state";
import { Spinner } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { Literal } from "../text/Literal";
import { Chip } from "./Chip";
import { useScope } from "./scope";

const ICONS = { command: Activity, other: Activity, schedule: CalendarClock, agent: Bot };
const POLL_MS = 2000;
const LOW_DATA_POLL_MS = 10_000;

function useOutput(job: string): { output?: JobOutput; error?: string } {
  const { machine, session } = useScope();
  const { channel } = machine.link;
  const isWatched = useVisible() && machine.status === "live";
  const pause = usePreference(LOW_DATA)[0] ? LOW_DATA_POLL_MS : POLL_MS;
  const [latest, setLatest] = useState({});

  useEffect(() => {
    if (!isWatched) return;
    const watching = new AbortController();
    const { signal } = watching;
    let timer: ReturnType<typeof setTimeout>;
    async function poll() {
      const answer = await channel.call("read_job", { session: session.id, job }, { signal }).then(
        (output) => ({ output }),
        (error) => ({ error: messageOf(error) }),
      );
      if (signal.aborted) return;
      setLatest(answer);
      timer = setTimeout(poll, pause);
    }
    void poll();
    return () => {
      watching.abort();
      clearTimeout(timer);
    };
  }, [channel, session.id, job, isWatched, pause]);

  return latest;
}

function Output({ job }: { job: string }) {
  const { machine } = useScope();
  const { output, error } = useOutput(job);
  const text = plainOutput(output?.text ?? "");

  function status(): string {
    if (machine.status !== "live") return `Output is not updated until ${machine.name} reconnects.`;
    if (!output) return error ?? "Fetching its output.";
    if (output.written_at === null) return text ? "" : "The agent does not say where its output goes.";
    return text ? `Last output ${ago(machine.link.channel.now() - output.written_at)}` : "No output yet.";
  }

  return (
    <>
      {text && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
        <section className="code job-output" aria-label="Latest output" tabIndex={0}>
          <pre>{text}</pre>
        </section>
      )}
      <p className="hint">{status()}</p>
    </>
  );
}

function JobView({ job }: { job: Job }) {
  const { machine, session } = useScope();
  const { channel } = machine.link;
  const { busy, run } = useCommand(channel, "The job was not stopped");
  const head = useRef<HTMLDivElement>(null);
  // When a job ends, the next one's Stop takes its place.
  const stable = useLayoutStable(head);
  const Icon = ICONS[job.kind];
  useTick(1000);

  async function stop() {
    if (await run("stop_job", { session: session.id, job: job.id })) toast("plain", "Stopped", job.text);
  }

  return (
    <li className="job">
      <div ref={head} className="line">
        <Icon />
        <p className="grow">
          <strong>{jobTime(job, channel.now())}</strong>
          {job.description && <small>{job.description}</small>}
        </p>
        {job.can_stop && (
          <button
            type="button"
            className="button caution"
            disabled={busy || !stable || machine.status !== "live"}
            onClick={stop}
          >
            {busy && <Spinner />} Stop
          </button>
        )}
      </div>
      <p className="verbatim">
        {job.kind === "command" ? (
          <code>
            <Literal text={job.text} />
          </code>
        ) : (
          job.text
        )}
      </p>
      {job.kind === "command" && <Output job={job.id} />}
      {job.kind === "agent" && (
        <a className="button" href={sessionHref(machine.id, job.id)}>
          Open its session
        </a>
      )}
    </li>
  );
}

export function Jobs() {
  const { machine, session } = useScope();
  const { jobs } = session;
  const [open, setOpen] = useState(false);
  return (
    <>
      {jobs.length > 0 && (
        <Chip
          icon={<Activity />}
          title={(machine.status === "live" ? "" : "Last known: ") + jobsText(jobs)}
          detail={jobs.length === 1 ? jobs[0]?.text : undefined}
          onOpen={() => setOpen(true)}
        />
      )}
      {open && (
        <Sheet title="Background jobs" tall onClose={() => setOpen(false)}>
          {jobs.length === 0 && <p className="hint">Nothing is left in the background.</p>}
          <ul className="rows" aria-label="Jobs">
            {jobs.map((job) => (
              <JobView key={job.id} job={job} />
            ))}
          </ul>
        </Sheet>
      )}
    </>
  );
}
