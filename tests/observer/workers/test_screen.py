import random

import pyte

from observer.workers.screen import Screen

# Text that fits and that wraps, colours, moves, insert mode, and wrapping switched off and on.
PIECES = ("a", "two words", "x" * 12, "y" * 30, "é漢", "\r\n", "\t", "\b", "\x1b[31m", "\x1b[1;44m", "\x1b[m")
PIECES += ("\x1b[2;3H", "\x1b[K", "\x1b[4h", "\x1b[4l", "\x1b[?7l", "\x1b[?7h")


def test_plain_text_is_drawn_as_pyte_draws_it():
    for seed in range(200):
        data = "".join(random.Random(seed).choices(PIECES, k=40)).encode()
        ours, plain = Screen(4, 12, print), Screen(4, 12, print)
        plain._screen = pyte.Screen(12, 4)
        pyte.ByteStream(plain._screen).feed(data)
        ours.feed(data)
        assert ours.snapshot() == plain.snapshot(), data
