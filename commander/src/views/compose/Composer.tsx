import { ArrowUp, ListEnd } from "lucide-react";
import { type KeyboardEvent, useLayoutEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { registry } from "../../app";
import { draftKey } from "../../device/preferences";
import { hasTaskUnderWay } from "../../model/attention";
import { tooLong } from "../../model/limits";
import { useMedia, usePreference } from "../hooks/state";
import { useVoice } from "../hooks/voice";
import { useScope } from "../session/scope";
import { AttachButton, attachedFields, Thumbnails, useAttachments } from "./Attachments";
import { LimitNotice } from "./LimitNotice";
import { MicButton } from "./MicButton";
import { type Suggestion, useSuggestions } from "./suggestions";

/** What browsers report for a key that belongs to an input method. */
const IME_KEY_CODE = 229;

export function Composer({ onSend }: { onSend(): void }) {
  const { machine, session } = useScope();
  const { capabilities } = session;
  const draft = draftKey(machine.id, session.id);
  const [text, setText] = usePreference(draft);
  const voice = useVoice(machine, text, setText);
  const attachments = useAttachments(draft, {
    images: capabilities.images,
    files: !machine.info?.isOutdated,
  });
  const canAttach = capabilities.message !== null && (capabilities.images || attachments.takes.files);
  const [caret, setCaret] = useState(0);
  const suggestions = useSuggestions(text, caret);
  const hasKeyboard = useMedia("(pointer: fine)");
  const box = useRef<HTMLTextAreaElement>(null);

  useLayoutEffect(() => {
    if (!box.current) return;
    box.current.style.height = "";
    if (text) box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  const problem = tooLong("message", text);
  const hasContent = text.trim() !== "" || attachments.list.length > 0;
  const canSend = capabilities.message !== null && hasContent && !attachments.busy && !problem;
  const canWait = hasTaskUnderWay(session) && !machine.info?.isOutdated;

  function send(after = false) {
    if (!canSend) return;
    voice.cancel();
    // An older laptop refuses a field that it does not know, even a false one.
    const extras = { ...(after && { after }), ...attachedFields(attachments.list) };
    const args = { session: session.id, text: text.trim(), ...extras };
    registry.outbox.submit(machine.id, { kind: "send", args }, attachments.list);
    setText("");
    attachments.setList([]);
    onSend();
  }

  // On a touch keyboard Enter is a new line, and only the button sends.
  function onKeyDown(event: KeyboardEvent) {
    if (event.key === "Tab" && !event.shiftKey && suggestions.list[0]) {
      event.preventDefault();
      complete(suggestions.list[0]);
    }
    if (event.key !== "Enter" || event.nativeEvent.isComposing || event.keyCode === IME_KEY_CODE) return;
    if (event.shiftKey || !(hasKeyboard || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    send();
  }

  function complete({ result: [next, at] }: Suggestion) {
    // The caret can be placed only once the box holds the new text.
    flushSync(() => setText(next));
    setCaret(at);
    box.current?.focus();
    box.current?.setSelectionRange(at, at);
  }

  const invitation = capabilities.message === "note" ? "Pass on a note" : "Message the agent";
  return (
    <div className="composer">
      {suggestions.list.length > 0 && (
        <ul className="commands" aria-label={suggestions.label}>
          {suggestions.list.map((each) => (
            <li key={each.detail + each.name}>
              <button
                type="button"
                onMouseDown={(event) => event.preventDefault()}
                onClick={() => complete(each)}
              >
                <code>{each.name}</code> <span>{each.detail}</span>
              </button>
            </li>
          ))}
        </ul>
      )}
      <LimitNotice problem={problem} />
      <Thumbnails of={attachments} />
      {canWait && hasContent && suggestions.list.length === 0 && (
        <div className="send-after">
          <span className="hint">Hold it until this task ends?</span>
          <button
            type="button"
            className="button"
            disabled={!canSend}
            onMouseDown={(event) => event.preventDefault()}
            onClick={() => send(true)}
          >
            <ListEnd /> Send after
          </button>
        </div>
      )}
      <div className="entry">
        {canAttach && <AttachButton to={attachments} />}
        <textarea
          ref={box}
          rows={1}
          aria-label="Message"
          aria-keyshortcuts="M"
          placeholder={capabilities.message ? invitation : "This session cannot receive messages"}
          disabled={!capabilities.message}
          value={text}
          onChange={({ target }) => {
            setText(target.value);
            setCaret(target.selectionStart);
          }}
          onSelect={({ currentTarget }) => setCaret(currentTarget.selectionStart)}
          onKeyDown={onKeyDown}
          onPaste={({ clipboardData: { files } }) =>
            canAttach && files.length > 0 && attachments.add([...files])
          }
        />
        {capabilities.message && <MicButton voice={voice} />}
        <button
          type="button"
          className="icon primary"
          aria-label="Send"
          disabled={!canSend}
          // Keeping the focus keeps the keyboard up, and so the button in its place.
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => send()}
        >
          <ArrowUp />
        </button>
      </div>
    </div>
  );
}
