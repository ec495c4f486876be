// Characters that take no room, pose as a space or turn text around.

const HIDDEN = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

interface Piece {
  text: string;
  /** `text` is the name of a hidden character. */
  hidden: boolean;
}

export const hasHidden = (text: string): boolean => HIDDEN.test(text);

export function exposeHidden(text: string): Piece[] {
  const name = (character: string) =>
    `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  return text
    .split(HIDDEN)
    .map((part, index) => (index % 2 ? { text: name(part), hidden: true } : { text: part, hidden: false }))
    .filter((piece) => piece.text);
}

/** Whether rendering it as Markdown could leave out something that it says: definitions and link titles vanish. */
export const hidesWhenRendered = (markdown: string): boolean =>
  hasHidden(markdown.replaceAll("\ufe0f", "")) || /\]:|\]\([^)\s]*\s/.test(markdown);
