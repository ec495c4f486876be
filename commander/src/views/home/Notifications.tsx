// What the start page says about machines that cannot notify this device.
import { Bell, BellOff } from "lucide-react";
import { useState } from "react";
import { useStore } from "zustand";
import { preferences, remember } from "../../device/preferences";
import { declinedKey, endpointKey, lapses, pushUnavailableReason, setPush } from "../../device/push";
import type { MachineView } from "../../link/registry";
import { messageOf } from "../../protocol/errors";
import { toast } from "../../toasts";
import { useVisible } from "../hooks/state";
import { Spinner } from "../shell/Empty";

interface Props {
  machines: MachineView[];
}

/** `urged` have lapsed, or are yet to be offered. The `rest` are off by choice, or because they cannot be on. */
function useSilent(machines: MachineView[]) {
  const [stored, lapsed] = [useStore(preferences), useStore(lapses)];
  // The permission may have changed in the system's settings meanwhile.
  useVisible();
  const obstacle = pushUnavailableReason();
  const hasLapsed = ({ link }: MachineView) => lapsed[link.pairing.device] === true;
  const silent = machines.filter(
    (machine) => machine.status !== "revoked" && (hasLapsed(machine) || !stored[endpointKey(machine)]),
  );
  const urged = silent.filter(
    (machine) =>
      ["live", "connecting"].includes(machine.status) &&
      !stored[declinedKey(machine)] &&
      (hasLapsed(machine) || !obstacle),
  );
  return { urged, rest: silent.filter((machine) => !urged.includes(machine)), hasLapsed, obstacle };
}

const forWhich = (some: MachineView[], all: MachineView[]): string =>
  some.length < all.length ? ` for ${some.map(({ name }) => name).join(", ")}` : "";

function TurnOn({ machines, className }: Props & { className: string }) {
  const [busy, setBusy] = useState(false);
  const live = machines.filter(({ status }) => status === "live");

  async function turnOn() {
    setBusy(true);
    try {
      for (const machine of live) await setPush(machine, {});
      toast("good", "Notifications are on");
    } catch (error) {
      toast("bad", "Notifications are still off", messageOf(error));
    }
    setBusy(false);
  }
  return (
    <button type="button" className={className} disabled={busy || live.length === 0} onClick={turnOn}>
      {busy && <Spinner />} Turn on
    </button>
  );
}

export function NotificationsOffer({ machines }: Props) {
  const { urged, hasLapsed, obstacle } = useSilent(machines);
  if (urged.length === 0) return null;
  const isLapse = urged.some(hasLapsed);
  const decline = () => {
    for (const machine of urged) remember(declinedKey(machine), "yes");
  };
  return (
    <section className="panel notifications-offer" data-lapsed={isLapse} aria-label="Notifications">
      {isLapse ? <BellOff /> : <Bell />}
      <div>
        <strong>
          Notifications {isLapse ? "have lapsed" : "are off"}
          {forWhich(urged, machines)}
        </strong>
        <p className="hint">{obstacle ?? "Turn them on to hear when an agent needs you or finishes."}</p>
      </div>
      <div className="line">
        <button type="button" className="quiet" onClick={decline}>
          Not now
        </button>
        {!obstacle && <TurnOn machines={urged} className="button primary" />}
      </div>
    </section>
  );
}

export function NotificationsOff({ machines }: Props) {
  const { rest, obstacle } = useSilent(machines);
  if (rest.length === 0) return null;
  return (
    <div className="line notifications-off">
      <BellOff />
      <p className="hint grow">
        Notifications are off{forWhich(rest, machines)}. {obstacle}
      </p>
      {!obstacle && <TurnOn machines={rest} className="quiet" />}
    </div>
  );
}
