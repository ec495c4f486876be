// The `@path` that is being typed in a message.

export interface Mention {
  /** Where it starts and ends in the text, with its `@`. */
  start: number;
  end: number;
  query: string;
}

export function mentionAt(text: string, caret: number): Mention | null {
  const typed = /(?:^|\s)@("[^"\n]{0,200}|[^\s"]{0,200})$/.exec(text.slice(0, caret))?.[1];
  if (typed === undefined) return null;
  const rest = /^\S*/.exec(text.slice(caret))?.[0] ?? "";
  return { start: caret - typed.length - 1, end: caret + rest.length, query: typed.replace(/^"/, "") };
}

/** As the agent, which runs in `cwd`, would name it. */
export const pathFrom = (cwd: string, path: string): string =>
  path.startsWith(`${cwd}/`) ? path.slice(cwd.length + 1) : path;

/** Returns the new text and its caret. A folder's mention stays open, so that its files are offered next. */
export function withMention(text: string, { start, end }: Mention, path: string): [string, number] {
  // Without quotes, Claude Code ends a path at its last ASCII letter or digit.
  const quote = /\s|[^A-Za-z0-9/]$/.test(path) ? '"' : "";
  const isFolder = path.endsWith("/");
  // It takes a `#` for the start of a line range, even in quotes, and would read another file or none.
  const whole = /[#"]/.test(path) ? `\`${path}\` ` : `@${quote}${path}${quote} `;
  const head = text.slice(0, start) + (isFolder ? `@${quote}${path}` : whole);
  return [head + text.slice(end).replace(isFolder ? "" : /^ /, ""), head.length];
}
