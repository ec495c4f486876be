// What the user has written on a card, and why an answer was refused. Both are kept in this browser until the card ends.
import { cardKeys } from "../../device/preferences";
import type { MachineView } from "../../link/registry";
import type { QuestionAnswer } from "../../model/answers";
import type { Card } from "../../protocol/wire";
import { usePreference } from "../hooks/state";

export function useDraft(machine: MachineView, card: Card) {
  const keys = cardKeys(machine.id, card);
  const [note, setNote] = usePreference(keys.note);
  const [stored, store] = usePreference(keys.answers);
  const [refusal] = usePreference(keys.refusal);
  const answers: Record<number, QuestionAnswer> = JSON.parse(stored || "{}");
  const setAnswer = (index: number, answer: QuestionAnswer) =>
    store(JSON.stringify({ ...answers, [index]: answer }));
  return { note, setNote, answers, setAnswer, refusal };
}
