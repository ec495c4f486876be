import { useState } from "react";
import { registry } from "../../app";
import { forgetDrafts } from "../../device/preferences";
import type { MachineView } from "../../link/registry";
import type { Machine } from "../../protocol/wire";
import { toast } from "../../toasts";
import { useCommand } from "../hooks/commands";
import { useTick } from "../hooks/state";
import { connectionText } from "../shell/Connection";
import { Spinner } from "../shell/Empty";
import { GateProblem } from "../shell/GateProblem";
import { Sheet } from "../shell/Sheet";
import { withCode } from "../text/withCode";
import { DeviceList } from "./DeviceList";
import { DeviceSettings } from "./DeviceSettings";
import { GATE_LEVELS, INACTIVE_GATE_LEVELS, Segments } from "./fields";
import { RenameSheet } from "./RenameSheet";

const UNPAIR_MS = 4000;

const PRESENCES = [
  {
    value: null,
    label: "Automatic",
    description: "No notifications are sent while you are using the laptop.",
  },
  { value: true, label: "Away", description: "Notifications are sent even while you are using the laptop." },
] as const;

function Unpair({ machine, onClose }: { machine: MachineView; onClose(): void }) {
  const [busy, setBusy] = useState(false);
  const { link, id, name, status } = machine;
  const isLive = status === "live";

  async function unpair() {
    setBusy(true);
    if (isLive) {
      const signal = AbortSignal.timeout(UNPAIR_MS);
      const reply = await link.channel.call("unpair", {}, { signal }).catch(() => null);
      // The relay cuts off a revoked device, which may happen before the reply gets through.
      if (!reply && link.store.getState().status !== "revoked") {
        toast(
          "bad",
          `${name} did not confirm`,
          "This device's keys were deleted. Run `pulse devices` on the laptop to check.",
        );
      }
    }
    forgetDrafts(id);
    await registry.forget(id);
  }

  const footer = (
    <button type="button" className="button danger grow" disabled={busy} onClick={unpair}>
      {busy && <Spinner />} Yes, unpair
    </button>
  );
  return (
    <Sheet title={`Unpair from ${name}?`} onClose={onClose} footer={footer}>
      <p>This device deletes its keys and all cached data for that machine.</p>
      {!isLive && status !== "revoked" && (
        <p className="callout">
          {name} is not connected. It keeps this device paired until you run <code>pulse devices revoke</code>{" "}
          there.
        </p>
      )}
    </Sheet>
  );
}

export function MachinePanel({ machine }: { machine: MachineView }) {
  const { busy, run } = useCommand(machine.link.channel, "The setting was not changed");
  const [unpairing, setUnpairing] = useState(false);
  const [renaming, setRenaming] = useState(false);
  const { info, name, status } = machine;
  const disabled = busy || status !== "live";
  useTick(5000);

  return (
    <section className="panel stack" aria-label={name}>
      <div className="machine-head">
        <div>
          <h3>{name}</h3>
          <p className="hint">
            {connectionText(machine)}
            {info && ` · Pulse ${info.version}`}
          </p>
        </div>
        <span className="line">
          {busy && <Spinner />}
          {info && !info.isOutdated && (
            <button type="button" className="quiet" disabled={disabled} onClick={() => setRenaming(true)}>
              Rename
            </button>
          )}
          <button type="button" className="quiet caution" onClick={() => setUnpairing(true)}>
            Unpair
          </button>
        </span>
      </div>
      {info && (
        <>
          <GateProblem machine={machine} />
          <Segments<Machine["gate"]>
            label={info.gate_problem ? "Gate (not in force)" : "Gate"}
            choices={info.gate_problem ? INACTIVE_GATE_LEVELS : GATE_LEVELS}
            value={info.gate}
            disabled={disabled}
            onChoose={(level) => run("gate", { level })}
          />
          <Segments<Machine["away"]>
            label="Where you are"
            choices={PRESENCES}
            value={info.away}
            disabled={disabled}
            onChoose={(away) => run("presence", { away })}
          />
          {info.sleep && (
            <dl className="field">
              <dt>Sleep</dt>
              <dd className="hint">{withCode(info.sleep)}</dd>
            </dl>
          )}
          <DeviceSettings machine={machine} />
          {!info.isOutdated && <DeviceList machine={machine} />}
          {renaming && <RenameSheet machine={machine} name={info.name} onClose={() => setRenaming(false)} />}
        </>
      )}
      {unpairing && <Unpair machine={machine} onClose={() => setUnpairing(false)} />}
    </section>
  );
}
