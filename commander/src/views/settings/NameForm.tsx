import { type FormEvent, useState } from "react";
import { tooLong } from "../../model/limits";
import { LimitNotice } from "../compose/LimitNotice";

interface Props {
  name: string;
  disabled: boolean;
  onRename(name: string): void;
}

export function NameForm({ name, disabled, onRename }: Props) {
  const [typed, setTyped] = useState(name);
  const wanted = typed.trim();
  const problem = tooLong("name", wanted);

  function submit(event: FormEvent) {
    event.preventDefault();
    onRename(wanted);
  }
  return (
    <>
      <form className="inline-form" onSubmit={submit}>
        <input aria-label="Name" value={typed} onChange={({ target }) => setTyped(target.value)} />
        <button
          type="submit"
          className="button"
          disabled={disabled || !wanted || wanted === name || Boolean(problem)}
        >
          Rename
        </button>
      </form>
      <LimitNotice problem={problem} />
    </>
  );
}
