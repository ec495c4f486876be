// What the user, or another session, said to the agent, and how far it has got.
import { Check, CircleAlert, Clock, Undo2 } from "lucide-react";
import type { ReactNode } from "react";
import { registry } from "../../app";
import { draftKey } from "../../device/preferences";
import { count } from "../../model/format";
import type { JournalEvent } from "../../protocol/types";
import type { Mail, Prompt } from "../../protocol/wire";
import { useAttached } from "../compose/Attachments";
import { useOutbox, usePreference } from "../hooks/state";
import { Spinner } from "../shell/Empty";
import { LongText } from "./LongText";
import { useScope } from "./scope";

interface BubbleProps {
  own?: boolean;
  images: number;
  status?: ReactNode;
  failed?: boolean;
  /** The agent has not got it. */
  unread?: boolean;
  children: ReactNode;
}

export function Bubble({
  own = true,
  images,
  status,
  failed = false,
  unread = false,
  children,
}: BubbleProps) {
  return (
    <div className="message" data-own={own} data-unread={unread}>
      <div className="bubble">
        {children}
        {images > 0 && <span className="tag">{count(images, "image")}</span>}
      </div>
      {status && (
        <p className="delivery" data-failed={failed}>
          {status}
        </p>
      )}
    </div>
  );
}

/** Puts an undelivered message back in the composer, after whatever is being written there. */
function EditAgain({ text, onTaken }: { text: string; onTaken?(): void }) {
  const { machine, session } = useScope();
  const [draft, setDraft] = usePreference(draftKey(machine.id, session.id));
  function take() {
    setDraft(draft ? `${draft}\n${text}` : text);
    onTaken?.();
  }
  return (
    <button type="button" className="link" onClick={take}>
      Edit
    </button>
  );
}

export function PromptView({ prompt }: { prompt: Prompt }) {
  return (
    <Bubble images={prompt.images}>
      <LongText start={prompt.text}>{(text) => <p className="verbatim">{text}</p>}</LongText>
    </Bubble>
  );
}

const DELIVERY = {
  queued: { Icon: Clock, name: "Queued" },
  delivered: { Icon: Check, name: "Delivered" },
  failed: { Icon: CircleAlert, name: "Not delivered" },
  withdrawn: { Icon: Undo2, name: "Withdrawn" },
};

export function MailView({ mail }: { mail: Mail }) {
  const { Icon, name } = DELIVERY[mail.status];
  const failed = mail.status === "failed";
  const withdrawn = mail.status === "withdrawn";
  const words = withdrawn
    ? [mail.detail || name]
    : [name, mail.from_user && `from ${mail.sender}`, mail.detail];
  const status = (
    <>
      <Icon /> {words.filter(Boolean).join(" · ")}{" "}
      {(failed || withdrawn) && mail.from_user && <EditAgain text={mail.text} />}
    </>
  );
  return (
    <Bubble
      own={mail.from_user}
      images={mail.images}
      status={status}
      failed={failed}
      unread={mail.status === "queued" || withdrawn}
    >
      {!mail.from_user && <small>From {mail.sender}, not from you</small>}
      <p className="verbatim">{mail.text}</p>
    </Bubble>
  );
}

/** The session's messages that are still in this device's outbox. */
export function Unsent({ events }: { events: JournalEvent[] }) {
  const { machine, session } = useScope();
  const [, setAttached] = useAttached(draftKey(machine.id, session.id));
  return useOutbox().map((entry) => {
    if (entry.kind !== "send" || entry.machine !== machine.id || entry.args.session !== session.id)
      return null;
    const isThis = ({ id }: { id: string }) => id.startsWith(entry.id);
    if (session.queue.some(isThis) || events.some((event) => event.type === "mail" && isThis(event)))
      return null;
    const { id, args, error, attachments } = entry;
    const files = attachments.filter(({ name }) => name);
    function takeBack() {
      setAttached((held) => [...held, ...attachments]);
      registry.outbox.discard(id);
    }
    const status = error ? (
      <>
        <CircleAlert /> Not accepted · {error} <EditAgain text={args.text} onTaken={takeBack} />
      </>
    ) : (
      <>
        <Spinner /> {machine.status === "live" ? "Sending" : `Sending when ${machine.name} reconnects`}
      </>
    );
    return (
      <div key={id} className="row" data-type="mail">
        <Bubble images={attachments.length - files.length} status={status} failed={Boolean(error)} unread>
          <p className="verbatim">{args.text}</p>
          {files.length > 0 && <span className="tag">{count(files.length, "file")}</span>}
        </Bubble>
      </div>
    );
  });
}
