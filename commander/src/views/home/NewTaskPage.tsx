import { type FormEvent, useEffect, useId, useState } from "react";
import { draftKey, FAN_DRAFT, NEW_TASK_DRAFT, remember } from "../../device/preferences";
import type { MachineView } from "../../link/registry";
import { folderName } from "../../model/folders";
import { type FanPlan, firstPlan, tasksOf } from "../../model/group";
import { tooLong } from "../../model/limits";
import type { Places } from "../../protocol/wire";
import { toast } from "../../toasts";
import { AttachButton, attachedFields, Thumbnails, useAttachments } from "../compose/Attachments";
import { LimitNotice } from "../compose/LimitNotice";
import { MicButton } from "../compose/MicButton";
import { FanFields } from "../group/FanFields";
import { useQuery } from "../hooks/commands";
import { useAttempts, usePreference } from "../hooks/state";
import { useVoice } from "../hooks/voice";
import { Segments, Select } from "../settings/fields";
import { MachinePicker } from "../settings/MachinePicker";
import { Awaiting, Empty, Spinner } from "../shell/Empty";
import { PastSessions } from "./PastSessions";
import { TaskOptions, useTaskOptions } from "./TaskOptions";

const MODES = [
  { value: false, label: "Once", description: "" },
  {
    value: true,
    label: "Side by side",
    description: "Each run gets a git worktree and a branch of its own, from the last commit.",
  },
];

function TaskForm({ machine, places }: { machine: MachineView; places: Places }) {
  const [text, setText] = usePreference(NEW_TASK_DRAFT);
  const [lastFolder, setFolder] = usePreference(`folder/${machine.id}`);
  const [lastAgent, setAgent] = usePreference(`agent/${machine.id}`);
  const voice = useVoice(machine, text, setText);
  const attachments = useAttachments(NEW_TASK_DRAFT, { images: true, files: !machine.info?.isOutdated });
  const [fanDraft, setFanDraft] = usePreference(FAN_DRAFT);
  const {
    sending: starting,
    refusal,
    submit,
    discard,
  } = useAttempts(({ kind }) => kind === "start" || kind === "fan");
  const [picked, setPicked] = useState<string>();
  const taskId = useId();

  // A run's worktree can be picked for one task, but is never the default.
  const usual = places.folders.filter((folder) => !places.worktrees.includes(folder));
  const cwd =
    places.folders.find((folder) => folder === picked) ??
    usual.find((folder) => folder === lastFolder) ??
    usual[0];
  const agent = (places.agents.find(({ value }) => value === lastAgent) ?? places.agents[0])?.value;
  const [options, setOptions] = useTaskOptions(machine.id, cwd, agent);
  // An outdated laptop offers none, and would refuse them.
  const capabilities = places.capabilities?.[agent ?? ""];
  const folders = places.folders.map((value) => ({
    value,
    label: folderName(machine, value, places.folders),
  }));

  const fan: FanPlan | null = fanDraft ? JSON.parse(fanDraft) : null;
  const setFan = (plan: FanPlan | null) => setFanDraft(plan ? JSON.stringify(plan) : "");
  const texts = fan ? tasksOf(fan, text).map((task) => task.text) : [text.trim()];
  const problem = texts.map((each) => tooLong("task", each)).find(Boolean);
  const isComplete = texts.every(Boolean) && !problem;
  const isWaiting = starting && machine.status !== "live";

  function pick(folder: string) {
    setPicked(folder);
    if (usual.includes(folder)) setFolder(folder);
  }

  function stopSending() {
    discard();
    toast("good", "It will not be sent again", "If it had already arrived, it shows as a session.");
  }

  function start(event: FormEvent) {
    event.preventDefault();
    if (!cwd) return;
    voice.cancel();
    if (fan) {
      submit(machine.id, {
        kind: "fan",
        args: { cwd, tasks: tasksOf(fan, text), max_budget_usd: Number(fan.budget) || null },
      });
    } else {
      const args = { ...options, agent, cwd, text: text.trim(), ...attachedFields(attachments.list) };
      submit(machine.id, { kind: "start", args }, attachments.list);
    }
  }

  return (
    <>
      {cwd ? (
        <form className="stack" onSubmit={start}>
          <Select label="Folder" value={cwd} choices={folders} onChange={pick} />
          <Segments
            label="Run it"
            choices={MODES}
            value={fan !== null}
            disabled={starting}
            onChoose={(many) => setFan(many ? (fan ?? firstPlan(places.agents)) : null)}
          />
          {!fan && agent && (
            <Select label="Agent" value={agent} choices={places.agents} onChange={setAgent} />
          )}
          <div className="field">
            <label htmlFor={taskId}>Task</label>
            <textarea
              id={taskId}
              rows={5}
              placeholder="What should the agent do?"
              readOnly={starting}
              value={text}
              onChange={({ target }) => setText(target.value)}
            />
          </div>
          {fan ? (
            <FanFields plan={fan} agents={places.agents} sessions={machine.sessions} onChange={setFan} />
          ) : (
            <Thumbnails of={attachments} />
          )}
          {!fan && capabilities && (
            <TaskOptions
              capabilities={capabilities}
              options={options}
              busy={starting}
              onChange={setOptions}
            />
          )}
          {machine.status !== "live" && (
            <p className="hint">{machine.name} is out of reach. A task waits up to an hour for it.</p>
          )}
          <LimitNotice problem={problem} />
          {refusal && (
            <p className="callout" data-tone="bad" role="alert">
              {refusal}
            </p>
          )}
          <div className="inline-form">
            {!isWaiting && !fan && <AttachButton to={attachments} />}
            {!isWaiting && <MicButton voice={voice} />}
            {isWaiting && (
              <button type="button" className="button" onClick={stopSending}>
                Cancel
              </button>
            )}
            <button
              type="submit"
              className="button primary grow"
              disabled={starting || attachments.busy || !isComplete}
            >
              {starting && <Spinner />} {isWaiting ? "Waiting" : starting ? "Starting" : "Start"}
            </button>
          </div>
        </form>
      ) : (
        <Empty title="No folder to start in">
          A phone may start an agent only in a folder that you have already used or allowed on {machine.name}.
        </Empty>
      )}
      <PastSessions machine={machine} />
    </>
  );
}

/** The places are kept in this browser, so that the form opens while the laptop is out of reach. */
function MachineTask({ machine }: { machine: MachineView }) {
  const { data, error } = useQuery(machine.link.channel, "places", {});
  const key = draftKey(machine.id, "places");
  const [kept] = usePreference(key);
  useEffect(() => {
    if (data) remember(key, JSON.stringify(data));
  }, [key, data]);
  const places: Places | null = data ?? JSON.parse(kept || "null");
  return places ? (
    <TaskForm machine={machine} places={places} />
  ) : (
    <Awaiting machine={machine} error={error} />
  );
}

export default function NewTaskPage({ machines }: { machines: MachineView[] }) {
  return (
    <MachinePicker machines={machines}>
      {(machine) => <MachineTask key={machine.id} machine={machine} />}
    </MachinePicker>
  );
}
