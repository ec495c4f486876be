"""Shell words as plain strings, with markers for the parts that only exist at run time."""

import codecs
import re
import warnings

from observer.risk.syntax import Unreadable

UNKNOWN = "\0"
"""Stands for text that is only known at run time. No real argument can hold it."""
MANY = UNKNOWN + "\1"
"""Stands for any number of such words, as from `xargs` or an unquoted `$(...)`."""
WORD = UNKNOWN * 2
"""What a program prints if that is sure to be one word, such as the name of a branch."""
STAR = UNKNOWN + "\6"
"""The `*` of `find`, which unlike the shell's matches a leading dot."""
BREAK = "\2"
"""Where the value of an unquoted variable splits into words."""

FRESH = "XXXXXX"
"""Stands for a random or timed piece of a name, which no file has yet."""

MAX_BRACE_WORDS = 256
MAX_SHOWN = 48

# Quoted braces and commas sit out brace expansion under these stand-ins.
_HIDE = str.maketrans("{,}", "\3\4\5")
_RESTORE = str.maketrans("\3\4\5", "{,}")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\(?:([$`"\\])|\n)')
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")
_RANGE = re.compile(r"\{(?:-?\d+|\w)\.\.(?:-?\d+|\w)(?:\.\.-?\d+)?\}")


def quoted(text: str) -> str:
    return text.translate(_HIDE)


def unescape_bare(text: str) -> str:
    return _ESCAPE.sub(lambda match: quoted(match[1]), text) if "\\" in text else text


def unescape_double_quoted(text: str) -> str:
    return _QUOTED_ESCAPE.sub(r"\1", text) if "\\" in text else text


def unescape_ansi(text: str) -> str:
    """The value of `$'text'`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return codecs.decode(text, "unicode_escape")
        except UnicodeError:
            return UNKNOWN


def as_one_word(text: str) -> str:
    return text.translate(_RESTORE).replace(BREAK, " ")


def as_words(text: str) -> list[str]:
    """Apply brace expansion and word splitting."""
    if "{" not in text and BREAK not in text:
        return [text.translate(_RESTORE)]
    done: list[str] = []
    waiting = [_RANGE.sub(UNKNOWN, text)]
    while waiting:
        word = waiting.pop()
        if match := _BRACES.search(word):
            choices = match[1].split(",", MAX_BRACE_WORDS)
            waiting += [word[: match.start()] + choice + word[match.end() :] for choice in reversed(choices)]
        else:
            done += filter(None, word.translate(_RESTORE).split(BREAK))
        if len(done) + len(waiting) > MAX_BRACE_WORDS:
            raise Unreadable("Expands to too many words to check")
    return done


def as_source(text: str) -> str:
    """Text that a shell will read again, with the markers turned back into expansions."""
    return text.replace(MANY, "${many[@]}").replace(STAR, "*").replace(UNKNOWN, "${_}")


def shown(word: str, limit: int = MAX_SHOWN) -> str:
    """A word made fit for one line of a card."""
    text = "".join(
        c if c.isprintable() else "…" for c in word[-4 * limit :].replace(MANY, "**").replace(STAR, "*")
    )
    return text if len(text) <= limit else "…" + text[1 - limit :]
