// Runs the pairing exchange over HTTP or a socket of its own.
import { isTransient, PulseError } from "../protocol/errors";
import { beginPairing, type Invitation, type Pairing } from "../protocol/pairing";
import type { Answer } from "../protocol/types";
import { answers, dial, pause, Refusal } from "./relay";
import { post } from "./rest";

const GIVE_UP_MS = 25_000;
const ANSWER_MS = 8000;
const RETRY_MS = 700;
/** A machine that has just started may need a while to reach its relay. The relay itself is there or it is not. */
const MAX_FAILED_CONNECTIONS = 4;

/** Says no more than was seen: a browser does not tell why a socket failed. */
async function whyNot(relay: string, wasReached: boolean): Promise<string> {
  const { host } = new URL(relay);
  if (wasReached)
    return `The relay at ${host} answers, but that machine is not connected to it. Run \`pulse doctor\` there.`;
  if (await answers(relay))
    return `${host} answers, but did not let this app connect. Check that Pulse is on and up to date there, with \`pulse doctor\`.`;
  return `This device cannot reach ${host}. Check that it is on, and that this device is on its network or tailnet.`;
}

export async function pair(relay: string, invitation: Invitation, deviceName: string): Promise<Pairing> {
  const { envelope, finish } = beginPairing(invitation, deviceName, location.origin);
  const { machine } = invitation;
  // The connection that brought the page is still open. Whatever goes wrong on it, the socket tries again.
  if (relay === location.origin) {
    const url = new URL(`/api/pair?machine=${machine}`, relay);
    const answer = await post<Answer>(url, envelope, AbortSignal.timeout(ANSWER_MS));
    if (answer && "body" in answer) return finish(answer.body);
  }
  const deadline = AbortSignal.timeout(GIVE_UP_MS);

  async function attempt(): Promise<Answer | null> {
    try {
      const socket = await dial(relay, machine, () => ({ role: "pairing", machine }), deadline);
      return await socket
        .timeout(ANSWER_MS)
        .emitWithAck("commander:pair", envelope)
        .finally(() => socket.close());
    } catch (error) {
      return error instanceof Refusal ? { error } : null;
    }
  }

  let failures = 0;
  let wasReached = false;
  while (!deadline.aborted && failures < MAX_FAILED_CONNECTIONS) {
    const answer = await attempt();
    if (answer && "body" in answer) return finish(answer.body);
    if (answer && !isTransient(answer.error)) throw new PulseError(answer.error.code, answer.error.message);
    if (answer) wasReached = true;
    else failures += 1;
    await pause(RETRY_MS);
  }
  throw new PulseError("offline", await whyNot(relay, wasReached));
}
