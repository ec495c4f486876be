// The one path that commands take: sealed here, and resent unchanged until a sealed reply comes.
import { decode, newId, seal, unseal, VERSION } from "../protocol/crypto";
import { commandContext } from "../protocol/envelopes";
import { isTransient, PulseError } from "../protocol/errors";
import type { Pairing } from "../protocol/pairing";
import type { Answer, Args, Kind } from "../protocol/types";
import type { Assertion, Challenge, CommandEnvelope, Reply, Results } from "../protocol/wire";

const RETRY_MS = 1000;

const EVENTS: Partial<Record<Kind, string>> = {
  decide: "commander:approve",
  start: "commander:new_task",
  send: "commander:new_task",
  stop: "commander:emergency_stop",
};

/** The commands that carry a file or a long text, in either direction. */
const BULKY: Kind[] = ["diff", "read_blob", "read_file", "read_image", "upload"];

export type Ask = (event: string, envelope: CommandEnvelope, isBulky: boolean) => Promise<Answer | null>;

/** Asks the user for their passkey. Rejects if they decline. */
export type Authenticate = (challenge: Challenge) => Promise<Assertion>;

export interface CallOptions {
  /** Given, with `at`, when the command may have been sent before. */
  id?: string;
  at?: number;
  signal?: AbortSignal;
  /** The user has not just asked for this, so it is refused rather than ask for their passkey. */
  unprompted?: boolean;
  /** Its answer is known to be short, whatever its kind. */
  isShort?: boolean;
}

export class Channel {
  /** The laptop's clock minus this device's, in seconds. Wall time, since a phone's timers stop while it sleeps. */
  skew = 0;
  private readonly key: Uint8Array;
  private readonly unanswered = new Set<() => void>();

  constructor(
    private readonly pairing: Pairing,
    private readonly ask: Ask,
    private readonly authenticate?: Authenticate,
  ) {
    this.key = decode(pairing.channelKey);
  }

  /** The time on the laptop. */
  now(): number {
    return Date.now() / 1000 + this.skew;
  }

  /** Sends every unanswered command again, without waiting for its last attempt to time out. */
  resend(): void {
    for (const transmit of [...this.unanswered]) transmit();
  }

  /**
   * A command that is refused because it needs a passkey goes again under the next id of a fixed series, and only
   * a refusal moves the series on. So a page that starts it afresh after a reload cannot make it act twice.
   */
  async call<K extends Kind>(kind: K, args: Args<K>, options: CallOptions = {}): Promise<Results[K]> {
    const { id = newId() } = options;
    let at = options.at ?? this.now();
    let assertion: Assertion | undefined;
    for (let round = 0; ; round++) {
      const request = { at, command: { ...args, type: kind }, assertion, packed: true };
      const { result, error, challenge, repeated } = await this.exchange(
        round ? `${id}.${round}` : id,
        kind,
        request,
        options,
      );
      if (!error) return result as Results[K];
      if (error.code === "passkey" && repeated) {
        // A repeated refusal's challenge is stale. The next id gets a fresh one, or the answer if it was already carried out.
        assertion = undefined;
      } else if (challenge && !assertion && this.authenticate && !options.unprompted) {
        assertion = await this.authenticate(challenge);
        at = this.now();
      } else {
        throw new PulseError(error.code, error.message);
      }
    }
  }

  private exchange(
    id: string,
    kind: Kind,
    request: unknown,
    { signal, isShort }: CallOptions,
  ): Promise<Reply> {
    const { machine, device } = this.pairing;
    const route = { device, id, kind };
    const body = seal(this.key, request, commandContext(machine, route, "command"));
    const envelope: CommandEnvelope = { v: VERSION, ...route, body };

    return new Promise((resolve, reject) => {
      let retry: ReturnType<typeof setTimeout> | undefined;
      const end = (settle: () => void) => {
        this.unanswered.delete(transmit);
        clearTimeout(retry);
        signal?.removeEventListener("abort", abort);
        settle();
      };
      const abort = () => end(() => reject(signal?.reason));
      const transmit = async () => {
        clearTimeout(retry);
        const answer = await this.ask(
          EVENTS[kind] ?? "commander:command",
          envelope,
          BULKY.includes(kind) && !isShort,
        );
        if (!this.unanswered.has(transmit)) return;
        const reply = answer && "body" in answer ? this.open(answer.body, envelope) : null;
        if (reply && (reply.repeated || !reply.error || !isTransient(reply.error)))
          return end(() => resolve(reply));
        if (answer && "error" in answer && !isTransient(answer.error)) {
          return end(() => reject(new PulseError(answer.error.code, answer.error.message)));
        }
        clearTimeout(retry);
        retry = setTimeout(transmit, RETRY_MS);
      };
      if (signal?.aborted) return abort();
      signal?.addEventListener("abort", abort);
      this.unanswered.add(transmit);
      void transmit();
    });
  }

  /** A reply that does not open is no reply: the command may or may not have acted. */
  private open(body: string, envelope: CommandEnvelope): Reply | null {
    try {
      const reply = unseal<Reply>(this.key, body, commandContext(this.pairing.machine, envelope, "reply"));
      if (!reply.repeated) this.skew = reply.now - Date.now() / 1000;
      return reply;
    } catch {
      return null;
    }
  }
}
