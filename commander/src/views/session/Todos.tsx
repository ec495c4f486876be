import { Circle, CircleCheck, CircleDot } from "lucide-react";
import { useState } from "react";
import type { Todo } from "../../protocol/wire";
import { Sheet } from "../shell/Sheet";
import { Chip } from "./Chip";

const MARKS = {
  pending: <Circle role="img" aria-label="To do" />,
  in_progress: <CircleDot role="img" aria-label="In progress" />,
  completed: <CircleCheck role="img" aria-label="Done" />,
};

export function Todos({ todos }: { todos: Todo[] }) {
  const [open, setOpen] = useState(false);
  if (todos.length === 0) return null;
  const done = todos.filter(({ status }) => status === "completed").length;
  const current =
    todos.find(({ status }) => status === "in_progress") ?? todos.find(({ status }) => status === "pending");
  return (
    <>
      <Chip
        icon={<progress value={done} max={todos.length} aria-label="To-do list" />}
        title={`${done} of ${todos.length}`}
        detail={current?.text ?? "All done"}
        onOpen={() => setOpen(true)}
      />
      {open && (
        <Sheet title="To-do list" onClose={() => setOpen(false)}>
          <ul className="todos" aria-label="To-do list">
            {todos.map(({ id, text, status }) => (
              <li key={id} data-status={status}>
                {MARKS[status]} {text}
              </li>
            ))}
          </ul>
        </Sheet>
      )}
    </>
  );
}
