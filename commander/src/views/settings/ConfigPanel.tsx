import { X } from "lucide-react";
import { type FormEvent, useId, useState } from "react";
import { redirect } from "../../device/route";
import { canArchive, isAtWork } from "../../model/attention";
import { withTilde } from "../../model/format";
import { tooLong } from "../../model/limits";
import { type ConfigField, changesTo, type Edits, fieldText } from "../../model/settings-form";
import { LIMITS } from "../../protocol/wire";
import { toast } from "../../toasts";
import { LimitNotice } from "../compose/LimitNotice";
import { useCommand } from "../hooks/commands";
import { useKept } from "../hooks/kept";
import { useScope } from "../session/scope";
import { Spinner } from "../shell/Empty";
import { GateProblem } from "../shell/GateProblem";
import { Sheet } from "../shell/Sheet";
import { Literal } from "../text/Literal";
import { BlockedTools, TOOL_LIST } from "./BlockedTools";
import { FactList } from "./FactList";
import { GATE_LEVELS, INACTIVE_GATE_LEVELS, Input, Select, Switch, TextArea } from "./fields";

function Rules() {
  const { machine, session } = useScope();
  const { busy, run } = useCommand(machine.link.channel, "The rule was not removed");
  if (session.rules.length === 0) return null;
  return (
    <section>
      <div className="section-head">
        <h2>Allowed in this session</h2>
        <a className="quiet" href="#/rules">
          Lasting rules
        </a>
      </div>
      <ul className="panel rows" aria-label="Always allowed">
        {session.rules.map(({ id, text }) => (
          <li key={id} className="rule">
            <code>
              <Literal text={text} />
            </code>
            <button
              type="button"
              className="icon"
              aria-label="Remove rule"
              disabled={busy}
              onClick={() => run("config", { session: session.id, remove_rules: [id] })}
            >
              <X />
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}

function About() {
  const { machine, session } = useScope();
  const { busy, run } = useCommand(machine.link.channel, "The session was not changed");
  const [title, setTitle] = useState<string | null>(null);
  const [deleting, setDeleting] = useState(false);
  const titleProblem = tooLong("title", title ?? "");
  const { tokens, turns } = session.usage;
  const number = new Intl.NumberFormat("en", { notation: "compact" }).format;
  const facts = {
    Folder: withTilde(machine.info?.home, session.cwd),
    Branch: session.branch,
    Agent: session.agent,
    Login: session.login,
    "Model in use": session.model,
    Mode: session.permission_mode,
    Replies: String(turns),
    Tokens: `${number(tokens.input + tokens.cache_write)} in, ${number(tokens.output)} out, ${number(tokens.cache_read)} cached`,
  };

  async function rename(event: FormEvent) {
    event.preventDefault();
    if (title && (await run("rename", { session: session.id, title: title.trim() }))) setTitle(null);
  }
  async function remove() {
    if (await run("delete", { session: session.id })) redirect("#/");
    setDeleting(false);
  }

  return (
    <section>
      <div className="section-head">
        <h2>This session</h2>
      </div>
      <div className="panel stack">
        <form className="inline-form" onSubmit={rename}>
          <input
            aria-label="Title"
            value={title ?? session.title}
            onChange={({ target }) => setTitle(target.value)}
          />
          <button type="submit" className="button" disabled={busy || !title?.trim() || Boolean(titleProblem)}>
            Rename
          </button>
        </form>
        <LimitNotice problem={titleProblem} />
        <FactList facts={facts} />
        {!machine.info?.isOutdated && (
          <button
            type="button"
            className="button"
            disabled={busy || !(session.archived || canArchive(session))}
            onClick={() => run("archive", { session: session.id, archived: !session.archived })}
          >
            {session.archived ? "Restore from the archive" : "Archive session"}
          </button>
        )}
        <button
          type="button"
          className="button caution"
          disabled={isAtWork(session)}
          onClick={() => setDeleting(true)}
        >
          Delete session
        </button>
        {isAtWork(session) && <p className="hint">Stop the session before deleting it.</p>}
      </div>
      {deleting && (
        <Sheet
          title="Delete this session?"
          onClose={() => setDeleting(false)}
          footer={
            <button type="button" className="button danger grow" disabled={busy} onClick={remove}>
              Yes, delete it
            </button>
          }
        >
          <p>
            Pulse deletes its history of this session. Your code and the agent's own files are not changed.
          </p>
        </Sheet>
      )}
    </section>
  );
}

export function ConfigPanel() {
  const { machine, session } = useScope();
  const { config, capabilities } = session;
  const { busy, run } = useCommand(machine.link.channel, "The settings were not applied");
  const [edits, setEdits] = useKept<Edits>(`config:${machine.id}:${session.id}`, {});
  const form = useId();
  const changes = changesTo(config, edits);
  const problem = tooLong("systemPrompt", changes.system_prompt ?? "");
  // A headless session is gated through its own pipe, and other agents do not use Claude Code's hooks.
  const isUngated =
    Boolean(machine.info?.gate_problem) && session.agent === "claude" && session.origin !== "headless";

  const bind = (field: ConfigField) => ({
    value: edits[field] ?? fieldText(config, field),
    onChange: (text: string) => setEdits({ ...edits, [field]: text }),
    locked: capabilities.locked[field],
    busy,
  });
  const orDefault = (label: string) => ({ value: "", label });

  async function apply(event: FormEvent) {
    event.preventDefault();
    if (!(await run("config", { session: session.id, config: changes }))) return;
    setEdits({});
    toast("good", "Settings applied", "Some take effect only from the next task");
  }

  const controls = {
    gate: (
      <div className="stack">
        <GateProblem machine={machine} />
        <Select
          label={isUngated ? "Gate (not in force)" : "Gate"}
          choices={[
            orDefault(`Machine's default (${machine.info?.gate})`),
            ...(isUngated ? INACTIVE_GATE_LEVELS : GATE_LEVELS),
          ]}
          {...bind("gate")}
        />
      </div>
    ),
    auto_accept_edits: <Switch label="Accept edits without asking" {...bind("auto_accept_edits")} />,
    allow_tools: (
      <Input
        label="Allowed tools"
        hint="Permission prompts for these tools are approved automatically. The gate still applies."
        input={TOOL_LIST}
        {...bind("allow_tools")}
      />
    ),
    deny_tools: <BlockedTools {...bind("deny_tools")} />,
    model: (
      <Select
        label="Model"
        choices={[orDefault("Agent's default"), ...capabilities.models]}
        {...bind("model")}
      />
    ),
    permission_mode: (
      <Select
        label="Permission mode"
        choices={[orDefault("Agent's default"), ...capabilities.permission_modes]}
        {...bind("permission_mode")}
      />
    ),
    effort: (
      <Select
        label="Effort"
        choices={[orDefault("Agent's default"), ...capabilities.efforts]}
        {...bind("effort")}
      />
    ),
    max_turns: (
      <Input
        label="Turn limit"
        input={{ type: "number", min: 1, max: LIMITS.turns, inputMode: "numeric", placeholder: "No limit" }}
        {...bind("max_turns")}
      />
    ),
    max_budget_usd: (
      <Input
        label="Budget in dollars"
        input={{ type: "number", min: 0, step: "any", inputMode: "decimal", placeholder: "No limit" }}
        {...bind("max_budget_usd")}
      />
    ),
    system_prompt: (
      <>
        <TextArea label="Add to the system prompt" {...bind("system_prompt")} />
        <LimitNotice problem={problem} />
      </>
    ),
  } satisfies Record<ConfigField, unknown>;
  const fields = Object.keys(controls) as ConfigField[];
  const isLocked = (field: ConfigField) => field in capabilities.locked;
  const groups = {
    Settings: fields.filter((field) => !isLocked(field)),
    "Not available here": fields.filter(isLocked),
  };

  return (
    <>
      <div className="scroll">
        <div className="column">
          <form id={form} className="stack" onSubmit={apply}>
            {Object.entries(groups).map(
              ([name, members]) =>
                members.length > 0 && (
                  <section key={name}>
                    <div className="section-head">
                      <h2>{name}</h2>
                    </div>
                    <div className="panel stack">
                      {members.map((field) => (
                        <div key={field}>{controls[field]}</div>
                      ))}
                    </div>
                  </section>
                ),
            )}
          </form>
          <Rules />
          <About />
        </div>
      </div>
      {Object.keys(changes).length > 0 && (
        <div className="dock unsaved">
          <span role="status">{busy ? `Waiting for ${machine.name}` : "Not applied yet"}</span>
          <button type="button" className="quiet" disabled={busy} onClick={() => setEdits({})}>
            Undo
          </button>
          <button type="submit" form={form} className="button primary" disabled={busy || Boolean(problem)}>
            {busy && <Spinner />} Apply
          </button>
        </div>
      )}
    </>
  );
}
