"""Make text from dumps safe and readable on a screen."""

import os
import re
import sys

from rq.core import jsontext

# One character for one, so that the places of matches hold. C1 controls and bidi overrides steer terminals too.
_INERT = (
    {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\n\t"}
    | {0x7F: 0x2421}
    | dict.fromkeys([*range(0x80, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)], 0xFFFD)
    | dict.fromkeys((0x2028, 0x2029), 0x2424)
)
_PAD_RUN = r"(<[|｜][^<>\s]{1,30}[|｜]>|</?(?:pad|unk|s|eos|image|img|IMG_CONTEXT)>|\[PAD\])(?: ?\1){3,}+"


def inert(text: str, keep: str = "") -> str:
    """Replace control characters with visible symbols, so that text from a dump can't steer a terminal."""
    table = {code: symbol for code, symbol in _INERT.items() if chr(code) not in keep} if keep else _INERT
    return jsontext.valid_text(text).translate(table)


def with_pads_counted(text: str) -> str:
    """Shorten each run of a pad token to the token and its count."""
    return re.sub(_PAD_RUN, lambda run: f"{run[1]}×{run[0].count(run[1])}", text)


def say(message: str) -> None:
    """Print progress, a hint or an error on stderr."""
    try:
        print(inert(message), file=sys.stderr, flush=True)
    except OSError:  # With nobody to tell, the exit code must still stand, and Python flushes again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
