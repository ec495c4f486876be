// Every machine that this device is paired with.
import { createStore } from "zustand/vanilla";
import { toldApart } from "../model/machine-names";
import type { MachineInfo } from "../protocol/defaults";
import { type Invitation, type Pairing, relayOf } from "../protocol/pairing";
import type { Card, Session } from "../protocol/wire";
import { Conversations } from "./conversations";
import { type CachedState, MachineLink, type Status } from "./machine";
import { listedSessions, openCards } from "./mirror";
import { Outbox, type OutboxEntry, type Outcomes } from "./outbox";
import { pair } from "./pair";
import { openKeyValueStore } from "./storage";
import type { Host } from "./transport";

const SAVE_AFTER_MS = 300;
const CONNECT_WAIT_MS = 10_000;

export interface MachineView {
  id: string;
  name: string;
  link: MachineLink;
  status: Status;
  lastSeen: number | null;
  info: MachineInfo | null;
  sessions: Session[];
  cards: Card[];
}

interface RegistryEvents extends Outcomes {
  cardEnded(machine: string, card: Card): void;
  revoked(machine: string): void;
}

function view(link: MachineLink): MachineView {
  const { status, lastSeen, mirror } = link.store.getState();
  return {
    id: link.pairing.machine,
    name: mirror.machine?.name ?? mirror.lastName ?? link.pairing.name,
    link,
    status,
    lastSeen,
    info: mirror.machine,
    sessions: listedSessions(mirror),
    cards: openCards(mirror),
  };
}

/** Whether the machine has revoked this device, waiting for a connection that is still being made. */
function isRevoked({ store }: MachineLink): Promise<boolean> {
  return new Promise((resolve) => {
    const finish = () => {
      unsubscribe();
      clearTimeout(deadline);
      resolve(store.getState().status === "revoked");
    };
    const check = () => ["live", "revoked"].includes(store.getState().status) && finish();
    const unsubscribe = store.subscribe(check);
    const deadline = setTimeout(finish, CONNECT_WAIT_MS);
    check();
  });
}

export class MachineRegistry {
  readonly store = createStore<{ machines: MachineView[] }>(() => ({ machines: [] }));
  readonly outbox: Outbox;
  readonly conversations = new Conversations(openKeyValueStore("conversations"));
  private readonly links = new Map<string, MachineLink>();
  private readonly pairings = openKeyValueStore<Pairing>("pairings");
  private readonly cache = openKeyValueStore<CachedState>("memories");
  private readonly otherWindows = new BroadcastChannel("pulse-pairings");
  private saving: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly host: Host,
    private readonly events: RegistryEvents,
  ) {
    this.outbox = new Outbox(openKeyValueStore<OutboxEntry>("outbox"), {
      refused: events.refused,
      answered: (machine, answered) => {
        if (answered.kind === "decide") this.links.get(machine)?.storeCard(answered.result);
        events.answered(machine, answered);
      },
    });
    this.otherWindows.onmessage = () => this.reconcile();
  }

  async load(): Promise<void> {
    await this.outbox.load();
    await this.reconcile();
  }

  /**
   * Resolves to the machine's name. `relay` is given unless it is the app's own. A machine that is paired already
   * keeps its keys. If it has moved it gets new ones, so a link alone cannot send the old ones anywhere else.
   */
  async pair(invitation: Invitation, deviceName: string, relay?: string): Promise<string> {
    const known = this.links.get(invitation.machine);
    if (known && known.pairing.relay === relay && !(await isRevoked(known))) return view(known).name;
    const pairing = await pair(relayOf({ relay }, this.host.relay), invitation, deviceName);
    await this.pairings.put(pairing.machine, { ...pairing, relay });
    await this.pairingsChanged();
    return pairing.name;
  }

  /** Deletes this device's keys for the machine, and all that it holds from it. */
  async forget(machine: string): Promise<void> {
    await this.pairings.remove(machine);
    await this.pairingsChanged();
  }

  wake(): void {
    for (const link of this.links.values()) link.wake();
  }

  save(): void {
    clearTimeout(this.saving);
    this.saving = undefined;
    for (const [machine, link] of this.links) this.cache.put(machine, link.cachedState()).catch(console.warn);
    const listed = this.store
      .getState()
      .machines.flatMap(({ link, sessions }) =>
        sessions.map(({ id }) => ({ device: link.pairing.device, session: id })),
      );
    this.conversations.keepOnly(listed).catch(console.warn);
  }

  private async pairingsChanged(): Promise<void> {
    this.otherWindows.postMessage("changed");
    await this.reconcile();
  }

  /** Makes the links match the stored pairings, which another window may have changed. */
  private async reconcile(): Promise<void> {
    const [pairings, cached] = await Promise.all([this.pairings.all(), this.cache.all()]);
    if (!this.host.allow(pairings.map((pairing) => relayOf(pairing, this.host.relay)))) return;
    for (const [machine, link] of this.links) {
      if (pairings.some(({ device }) => device === link.pairing.device)) continue;
      link.stop();
      this.links.delete(machine);
      this.outbox.close(machine);
      this.cache.remove(machine).catch(console.warn);
    }
    for (const pairing of pairings) {
      if (this.links.has(pairing.machine)) continue;
      const state = cached.find(({ device }) => device === pairing.device);
      const link = new MachineLink(this.host, pairing, state, (card) =>
        this.events.cardEnded(pairing.machine, card),
      );
      this.links.set(pairing.machine, link);
      this.outbox.open(pairing.machine, link.channel);
      link.store.subscribe(({ status }) => {
        if (status === "revoked") {
          this.outbox.close(pairing.machine);
          this.events.revoked(pairing.machine);
        }
        this.publish();
      });
      link.start();
    }
    this.publish();
  }

  private publish(): void {
    const machines = toldApart([...this.links.values()].map(view)).sort((a, b) =>
      a.name.localeCompare(b.name),
    );
    this.store.setState({ machines });
    this.saving ??= setTimeout(() => this.save(), SAVE_AFTER_MS);
  }
}
