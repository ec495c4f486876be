import { draftKey } from "../../device/preferences";
import type { Capabilities, Choice, Start } from "../../protocol/wire";
import { usePreference } from "../hooks/state";
import { Select, Switch } from "../settings/fields";

const FIELDS = [
  { field: "permission_mode", label: "Mode", list: "permission_modes" },
  { field: "model", label: "Model", list: "models" },
  { field: "effort", label: "Effort", list: "efforts" },
] as const;
const DEFAULT: Choice = { value: "", label: "Default", description: "" };

type Options = Pick<Start, "config" | "worktree">;

/** What was last picked for this agent in this folder. Only what differs from the default is in it. */
export function useTaskOptions(
  machine: string,
  folder = "",
  agent = "",
): [Options, (picked: Options) => void] {
  const [stored, store] = usePreference(draftKey(machine, `options/${agent}/${folder}`));
  return [JSON.parse(stored || "{}"), (picked) => store(JSON.stringify(picked))];
}

interface Props {
  capabilities: Capabilities;
  options: Options;
  busy: boolean;
  onChange(options: Options): void;
}

export function TaskOptions({ capabilities, options, busy, onChange }: Props) {
  const config = options.config ?? {};
  const offered = FIELDS.filter(({ field, list }) => capabilities[list].length > 0 || config[field]);
  return (
    <>
      <div className="task-options">
        {offered.map(({ field, label, list }) => (
          <Select
            key={field}
            label={label}
            value={config[field] ?? ""}
            choices={[DEFAULT, ...capabilities[list].filter(({ value }) => value !== "default")]}
            hint={field === "model" ? "" : undefined}
            busy={busy}
            onChange={(value) => onChange({ ...options, config: { ...config, [field]: value || undefined } })}
          />
        ))}
      </div>
      <Switch
        label="In a new worktree"
        hint="On a branch of its own, from the last commit."
        value={String(Boolean(options.worktree))}
        busy={busy}
        onChange={(on) => onChange({ ...options, worktree: on === "true" || undefined })}
      />
    </>
  );
}
