// A command's output as a terminal would have left it on the screen.

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it reads
const ESCAPE = /(\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z]))/;
const NAMES = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

export interface Style {
  /** The name of one of the eight colours, or `rgb(…)`. */
  fg?: string;
  bg?: string;
  bold?: boolean;
  italic?: boolean;
  underline?: boolean;
  struck?: boolean;
}

export interface Run {
  text: string;
  style: Style;
}

const SWITCHES: Record<number, Style> = {
  1: { bold: true },
  3: { italic: true },
  4: { underline: true },
  9: { struck: true },
  22: { bold: undefined },
  23: { italic: undefined },
  24: { underline: undefined },
  29: { struck: undefined },
  39: { fg: undefined },
  49: { bg: undefined },
};

/** xterm's 256: the sixteen, a cube of six levels a side, then greys. */
function numbered(number: number): string | undefined {
  if (number < 16) return NAMES[number % 8];
  const level = (step: number) => {
    if (number >= 232) return 8 + (number - 232) * 10;
    const place = Math.floor((number - 16) / step) % 6;
    return place && 55 + 40 * place;
  };
  return `rgb(${[36, 6, 1].map(level).join(" ")})`;
}

function restyled(before: Style, parameters: string): Style {
  const codes = parameters.replace("::", ":").split(/[;:]/).map(Number);
  let style = before;
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    const [tens, unit] = [Math.floor(code / 10), code % 10];
    const layer = tens === 3 || tens === 9 ? "fg" : tens === 4 || tens === 10 ? "bg" : null;
    if (code === 0) style = {};
    else if (!layer || unit === 9) style = { ...style, ...SWITCHES[code] };
    else if (unit < 8) style = { ...style, [layer]: NAMES[unit] };
    else if (codes.shift() === 5) style = { ...style, [layer]: numbered(codes.shift() ?? 0) };
    else style = { ...style, [layer]: `rgb(${codes.splice(0, 3).join(" ")})` };
  }
  return style;
}

/** With only the last state of each line that a progress bar has redrawn. */
export function styledOutput(output: string): Run[] {
  const runs: Run[] = [];
  let style: Style = {};
  let lineStart = 0;
  let isRedrawn = false;
  for (const [index, part] of output.split(ESCAPE).entries()) {
    if (index % 2) {
      if (/^.\[[\d;:]*m$/.test(part)) style = restyled(style, part.slice(2, -1));
      continue;
    }
    for (const text of part.split(/([\r\n])/).filter(Boolean)) {
      if (isRedrawn && text !== "\r" && text !== "\n") runs.length = lineStart;
      isRedrawn = text === "\r";
      if (!isRedrawn) runs.push({ text, style });
      if (text === "\n") lineStart = runs.length;
    }
  }
  const joined: Run[] = [];
  for (const run of runs) {
    const last = joined.at(-1);
    if (last?.style === run.style) last.text += run.text;
    else joined.push(run);
  }
  return joined;
}

export const plainOutput = (output: string): string =>
  styledOutput(output)
    .map(({ text }) => text)
    .join("")
    .trimEnd();
