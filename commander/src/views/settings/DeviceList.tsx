// The devices that are paired with one machine.
import { ChevronRight } from "lucide-react";
import { useState } from "react";
import type { MachineView } from "../../link/registry";
import { ago } from "../../model/format";
import type { PairedDevice } from "../../protocol/wire";
import { useCommand, useQuery } from "../hooks/commands";
import { Spinner } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { FactList } from "./FactList";
import { RenameSheet } from "./RenameSheet";

const REFRESH_MS = 15_000;
const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const isOwn = (machine: MachineView, device: PairedDevice) => device.id === machine.link.pairing.device;

function summary(machine: MachineView, device: PairedDevice): string {
  if (isOwn(machine, device)) return "This device";
  const seen = device.seen_at
    ? `Last seen ${ago(machine.link.channel.now() - device.seen_at)}`
    : "Not seen since Pulse was updated";
  return device.earlier_address ? `Must pair again · ${seen}` : seen;
}

interface DeviceProps {
  machine: MachineView;
  device: PairedDevice;
  onClose(): void;
}

function Revoke({ machine, device, onClose, onRevoked }: DeviceProps & { onRevoked(): void }) {
  const { busy, run } = useCommand(machine.link.channel, `${device.name} was not revoked`);
  async function revoke() {
    if (await run("revoke_device", { device: device.id })) onRevoked();
  }
  const footer = (
    <button
      type="button"
      className="button danger grow"
      disabled={busy || machine.status !== "live"}
      onClick={revoke}
    >
      {busy && <Spinner />} Yes, revoke
    </button>
  );
  return (
    <Sheet title={`Revoke ${device.name}?`} onClose={onClose} footer={footer}>
      <p>It is cut off from {machine.name} at once. To come back, it needs a new code from that laptop.</p>
    </Sheet>
  );
}

function DeviceSheet({ machine, device, onClose }: DeviceProps) {
  const [step, setStep] = useState<"rename" | "revoke" | null>(null);
  const disabled = machine.status !== "live";
  const facts = {
    "Last seen": device.seen_at ? WHEN.format(device.seen_at * 1000) : "Unknown",
    Paired: WHEN.format(device.paired_at * 1000),
    Notifications: device.switches && !device.earlier_address ? "On" : "Off",
    Passkey: device.passkey ? "On" : "Off",
    Id: device.id.slice(0, 8),
  };

  const footer = (
    <div className="choices">
      <button type="button" className="button" disabled={disabled} onClick={() => setStep("rename")}>
        Rename
      </button>
      {!isOwn(machine, device) && (
        <button
          type="button"
          className="button caution"
          disabled={disabled}
          onClick={() => setStep("revoke")}
        >
          Revoke
        </button>
      )}
    </div>
  );
  return (
    <>
      <Sheet title={device.name} onClose={onClose} footer={footer}>
        {device.earlier_address && (
          <p className="callout">
            It knows {machine.name} only at {device.earlier_address}, so it does not count as paired.
          </p>
        )}
        <FactList facts={facts} />
      </Sheet>
      {step === "rename" && (
        <RenameSheet machine={machine} device={device.id} name={device.name} onClose={onClose} />
      )}
      {step === "revoke" && (
        <Revoke machine={machine} device={device} onClose={() => setStep(null)} onRevoked={onClose} />
      )}
    </>
  );
}

export function DeviceList({ machine }: { machine: MachineView }) {
  const [opened, setOpened] = useState<string | null>(null);
  // The panel around this renders every few seconds, and opening or closing a sheet asks again too.
  const version = [opened, Math.floor(Date.now() / REFRESH_MS)];
  const { data } = useQuery(machine.link.channel, "devices", {}, version);
  if (!data) return null;
  const device = data.devices.find(({ id }) => id === opened);

  return (
    <div className="divided devices">
      <h4>Devices</h4>
      <ul className="rows" aria-label={`Devices of ${machine.name}`}>
        {data.devices.map((each) => (
          <li key={each.id}>
            <button type="button" onClick={() => setOpened(each.id)}>
              <span className="grow">
                <span>{each.name}</span> <span className="hint">{summary(machine, each)}</span>
              </span>
              <ChevronRight className="chevron" />
            </button>
          </li>
        ))}
      </ul>
      {device && <DeviceSheet machine={machine} device={device} onClose={() => setOpened(null)} />}
    </div>
  );
}
