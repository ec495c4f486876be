// What the open session waits for, above the message box.
import { ChevronDown, ChevronUp, Hand, Hourglass } from "lucide-react";
import { useState } from "react";
import { duration } from "../../model/format";
import { pauseText } from "../../model/progress";
import { cardSubject } from "../../model/receipts";
import type { Pause } from "../../protocol/wire";
import { CardTime } from "../cards/CardHead";
import { CardView } from "../cards/CardView";
import { DialogView } from "../cards/DialogView";
import { ExpiredView } from "../cards/ExpiredView";
import { useCommand } from "../hooks/commands";
import { useTick } from "../hooks/state";
import { Spinner } from "../shell/Empty";
import { Literal } from "../text/Literal";
import { useScope } from "./scope";

function PauseView({ pause }: { pause: Pause }) {
  const { machine, session } = useScope();
  const { channel } = machine.link;
  const { busy, run } = useCommand(channel, "That was not changed");
  useTick(10_000);
  const now = channel.now();
  const { resets_at, continues } = pause;
  const left = (resets_at ?? now) - now;
  const offer = left > 0 || resets_at === null ? "Continue when it resets" : "Continue now";

  return (
    <section className="card" data-risk="pause" aria-label="Usage limit">
      <div>
        <h3 className="card-title">
          <Hourglass /> Paused by a usage limit
        </h3>
        <p className="reason">
          {pauseText(pause, now)}
          {left > 0 && `, in ${duration(left)}`}.
        </p>
      </div>
      <button
        type="button"
        className={continues ? "button" : "button primary"}
        disabled={busy || machine.status !== "live"}
        onClick={() => run("continue_at_reset", { session: session.id, on: !continues })}
      >
        {busy && <Spinner />} {continues ? "Do not continue" : offer}
      </button>
    </section>
  );
}

export function Tray() {
  const { machine, session } = useScope();
  const { dialog, expired, pause } = session;
  const cards = machine.cards.filter((card) => card.session === session.id);
  const [folded, setFolded] = useState(false);
  const subjects = [
    ...cards.map(cardSubject),
    ...(dialog ? [dialog.text] : []),
    ...expired.map(({ summary }) => `Expired: ${summary}`),
    ...(pause ? ["Paused by a usage limit"] : []),
  ];
  if (subjects[0] === undefined) {
    if (folded) setFolded(false);
    return null;
  }
  const timed = cards.find(({ expires_at }) => expires_at !== null);
  return (
    <section className="tray" data-folded={folded} aria-label="Waiting for you">
      <button
        type="button"
        className="tray-handle"
        aria-expanded={!folded}
        onClick={() => setFolded(!folded)}
      >
        {folded ? (
          <>
            <Hand /> <strong>{subjects.length} waiting</strong>{" "}
            <span className="subject">
              <Literal text={subjects[0]} />
            </span>
            {timed && <CardTime machine={machine} card={timed} />}
            <ChevronUp />
          </>
        ) : (
          <>
            <ChevronDown /> {subjects.length > 1 ? `Fold ${subjects.length} cards` : "Fold the card"}
          </>
        )}
      </button>
      {!folded && (
        <div className="scroll">
          <div className="cards">
            {cards.map((card) => (
              <CardView key={card.id} machine={machine} card={card} />
            ))}
            {dialog && <DialogView machine={machine} session={session} dialog={dialog} />}
            {expired.map((each) => (
              <ExpiredView key={each.id} machine={machine} session={session} expired={each} />
            ))}
            {pause && <PauseView pause={pause} />}
          </div>
        </div>
      )}
    </section>
  );
}
