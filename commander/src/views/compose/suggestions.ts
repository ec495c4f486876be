// What the composer offers to complete: a slash command, or the `@path` at the caret.
import { mentionAt, pathFrom, withMention } from "../../model/mentions";
import { useQuery } from "../hooks/commands";
import { useScope } from "../session/scope";

const MAX_PATHS = 30;

export interface Suggestion {
  name: string;
  detail: string;
  /** The text and the caret once it is chosen. */
  result: [string, number];
}

export function useSuggestions(text: string, caret: number): { label: string; list: Suggestion[] } {
  const { machine, session } = useScope();
  const mention = machine.status === "live" ? mentionAt(text, caret) : null;
  const query = mention?.query ?? "";
  const where = query === "" || query.endsWith("/") ? { folder: query || "." } : { query };
  const { data } = useQuery(machine.link.channel, "list_files", mention && { session: session.id, ...where });
  const typed = /^\/(\S*)$/.exec(text)?.[1]?.toLowerCase();
  // The announced state leaves the slash commands out.
  const { data: whole } = useQuery(
    machine.link.channel,
    "session",
    typed === undefined ? null : { session: session.id },
  );

  if (mention) {
    // The listing may still be the answer to fewer letters.
    const words = query.toLowerCase().split(" ");
    const list = (data?.entries ?? [])
      .filter(({ path, ignored }) => !ignored && words.every((word) => path.toLowerCase().includes(word)))
      .slice(0, MAX_PATHS)
      .map((entry) => {
        const path = pathFrom(session.cwd, entry.path) + (entry.kind === "folder" ? "/" : "");
        const cut = path.lastIndexOf("/", path.length - 2) + 1;
        return {
          name: path.slice(cut),
          detail: path.slice(0, cut),
          result: withMention(text, mention, path),
        };
      });
    return { label: "Paths", list };
  }
  const list = (whole ?? session).capabilities.commands
    .filter(({ value }) => typed !== undefined && value.toLowerCase().startsWith(typed))
    .map(
      ({ value, description }): Suggestion => ({
        name: `/${value}`,
        detail: description,
        result: [`/${value} `, value.length + 2],
      }),
    );
  return { label: "Slash commands", list };
}
