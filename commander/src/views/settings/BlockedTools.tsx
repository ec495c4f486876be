import { Ban } from "lucide-react";
import { toolNames } from "../../model/settings-form";
import { useQuery } from "../hooks/commands";
import { useScope } from "../session/scope";
import { type FieldProps, Input } from "./fields";

export const TOOL_LIST = { placeholder: "None", autoCapitalize: "none", spellCheck: false };

export function BlockedTools(field: Omit<FieldProps, "label">) {
  const { machine, session } = useScope();
  const args = field.locked ? null : { session: session.id };
  const offered = useQuery(machine.link.channel, "tools", args, machine.status).data?.names ?? [];
  const blocked = toolNames(field.value);

  return (
    <>
      <Input
        label="Blocked tools"
        hint="Tap a tool, or type names with commas."
        input={TOOL_LIST}
        {...field}
      />
      {offered.length > 0 && (
        <fieldset className="tool-names" aria-label="Tools to block" disabled={field.busy}>
          {offered.map((name) => {
            const others = blocked.filter((each) => each.toLowerCase() !== name.toLowerCase());
            const isBlocked = others.length < blocked.length;
            return (
              <button
                key={name}
                type="button"
                aria-pressed={isBlocked}
                onClick={() => field.onChange((isBlocked ? others : [...others, name]).join(", "))}
              >
                {isBlocked && <Ban />} {name}
              </button>
            );
          })}
        </fieldset>
      )}
    </>
  );
}
