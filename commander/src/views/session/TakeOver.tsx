// Moves a session from the desk to a headless agent, after saying what that ends.
import { Smartphone } from "lucide-react";
import { useState } from "react";
import { toast } from "../../toasts";
import { useCommand, useQuery } from "../hooks/commands";
import { Awaiting, Spinner } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { Literal } from "../text/Literal";
import { useScope } from "./scope";

const TITLE = "Take over on this phone";

function TakeOverSheet({ onClose }: { onClose(): void }) {
  const { machine, session } = useScope();
  const { channel } = machine.link;
  const [tries, setTries] = useState(0);
  const { busy, run } = useCommand(channel, "The session was not taken over");
  const { data: plan, error, current } = useQuery(channel, "plan_take_over", { session: session.id }, tries);

  async function takeOver(confirm: string) {
    if (!(await run("take_over", { session: session.id, confirm }))) return setTries(tries + 1);
    toast("good", "Taken over");
    onClose();
  }

  const footer = error ? (
    <button type="button" className="button grow" disabled={!current} onClick={() => setTries(tries + 1)}>
      Check again
    </button>
  ) : (
    <button
      type="button"
      className="button primary grow"
      disabled={!plan || !current || busy || machine.status !== "live"}
      onClick={() => plan && takeOver(plan.confirm)}
    >
      {busy && <Spinner />} Take over
    </button>
  );

  return (
    <Sheet title={TITLE} onClose={onClose} footer={footer}>
      {error && (
        <p className="callout" role="alert">
          {error}.
        </p>
      )}
      {!plan && !error && <Awaiting machine={machine} />}
      {plan && (
        <div className="take-over">
          <p>
            The conversation goes on here, with slash commands, images and every setting. It runs in{" "}
            {plan.mode ? <strong>{plan.mode.label}</strong> : "its default"} mode.
          </p>
          <ul className="callout" aria-label="What this ends">
            {plan.ends.map((sentence, index) => (
              <li key={index}>
                <Literal text={sentence} />
              </li>
            ))}
          </ul>
          <p className="hint">
            Back at the desk, run <code>pulse resume {session.id.slice(0, 8)}</code>.
          </p>
        </div>
      )}
    </Sheet>
  );
}

/** It shares its place in the toolbar with Interrupt. */
export function TakeOver() {
  const { session } = useScope();
  const [isOpen, setOpen] = useState(false);
  const isIdle = !["working", "waiting", "stopping"].includes(session.state);
  return (
    <>
      {session.capabilities.take_over && isIdle && (
        <button type="button" className="icon" aria-label={TITLE} title={TITLE} onClick={() => setOpen(true)}>
          <Smartphone />
        </button>
      )}
      {isOpen && <TakeOverSheet onClose={() => setOpen(false)} />}
    </>
  );
}
