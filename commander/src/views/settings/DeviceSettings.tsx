// What one machine knows about this device: where to push, and its passkey.
import { useState } from "react";
import { createPasskey, passkeyUnavailableReason } from "../../device/passkey";
import { noteStatus, pushUnavailableReason, setPush } from "../../device/push";
import type { MachineView } from "../../link/registry";
import { ago } from "../../model/format";
import { messageOf } from "../../protocol/errors";
import type { DeviceStatus, Switches } from "../../protocol/wire";
import { toast } from "../../toasts";
import { useQuery } from "../hooks/commands";
import { Switch } from "./fields";

const NOTIFICATION_KINDS: Record<keyof Switches, string> = {
  needs_you: "When a session needs you",
  finished: "When a task finishes",
  failed: "When a task fails",
};

export function DeviceSettings({ machine }: { machine: MachineView }) {
  const { channel } = machine.link;
  const [changes, setChanges] = useState(0);
  const [working, setWorking] = useState(false);
  const { data: device, current } = useQuery(channel, "device", {}, changes);
  if (!device) return null;
  const { switches, passkey, pushed_at, push_problem } = device;
  const busy = working || !current || machine.status !== "live";

  async function change(failure: string, work: () => Promise<DeviceStatus>) {
    setWorking(true);
    await work().then(
      (status) => noteStatus(machine, status),
      (error) => toast("bad", failure, messageOf(error)),
    );
    setChanges(changes + 1);
    setWorking(false);
  }
  const notify = (wanted: Partial<Switches> | null) =>
    change("Notifications were not changed", () => setPush(machine, wanted));
  const protect = (on: boolean) =>
    change("The passkey was not changed", async () => {
      const attestation = on
        ? await createPasskey(await channel.call("begin_passkey", {}), machine.name)
        : null;
      return channel.call("passkey", { attestation });
    });

  return (
    <>
      <div className="stack divided">
        <Switch
          label="Notifications"
          hint="Not sent while you are using the laptop or looking at the card."
          locked={switches ? undefined : pushUnavailableReason()}
          busy={busy}
          value={String(switches !== null)}
          onChange={(on) => notify(on === "true" ? {} : null)}
        />
        {switches &&
          (Object.keys(NOTIFICATION_KINDS) as (keyof Switches)[]).map((kind) => (
            <Switch
              key={kind}
              label={NOTIFICATION_KINDS[kind]}
              busy={busy}
              value={String(switches[kind])}
              onChange={(on) => notify({ ...switches, [kind]: on === "true" })}
            />
          ))}
        {(push_problem || (switches && pushUnavailableReason())) && (
          <p className="callout" data-tone="bad" role="alert">
            {push_problem || pushUnavailableReason()}
          </p>
        )}
        {switches && (
          <div className="line">
            <p className="hint grow" role="status">
              {pushed_at
                ? `The push service last accepted a notification ${ago(channel.now() - pushed_at)}.`
                : "No notification has been sent yet."}
            </p>
            <button
              type="button"
              className="button"
              disabled={busy}
              onClick={() => change("The test failed", () => channel.call("test_push", {}))}
            >
              Test
            </button>
          </div>
        )}
      </div>
      <div className="divided">
        <Switch
          label="Passkey"
          hint="Asks for your face, finger or PIN before a destructive approval, or anything else that gives an agent more freedom."
          locked={passkeyUnavailableReason()}
          busy={busy}
          value={String(passkey)}
          onChange={(on) => protect(on === "true")}
        />
      </div>
    </>
  );
}
