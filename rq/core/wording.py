"""Spell numbers, steps and lists as people read them."""

from collections.abc import Callable, Iterable

from rq.core import jsontext


def number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}" if abs(value) < 10**15 else jsontext.dumps(value)
    if value == 0 or 0.001 <= abs(value) < 1000:
        return f"{value + 0.0:.3f}".rstrip("0").rstrip(".")
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def significant(value: float) -> str:
    """Spell a number with three significant digits or more, however small it is."""
    return f"{value + 0.0:.3g}" if abs(value) < 0.1 else number(value)


def signed(value: float, spelled: Callable[[float], str] = number) -> str:
    return f"+{spelled(value)}" if value > 0 else spelled(value)


def share(value: float) -> str:
    return f"{value:.2%}" if 0 < abs(value) < 0.001 else f"{value:.1%}"


def step_range(first: int | None, last: int | None) -> str:
    """Spell one step or a range of steps as --step takes it."""
    return "-" if first is None else str(first) if last in (None, first) else f"{first}..{last}"


def steps_in_words(first: int | None, last: int | None) -> str:
    if first is None:
        return "no step"
    return f"step {first}" if last in (None, first) else f"steps {first}..{last}"


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests what a mistyped name meant."""
    from difflib import get_close_matches

    names = sorted(set(known))
    if close := get_close_matches(name, names, n=3, cutoff=0.5):
        return f"Did you mean {' or '.join(close)}?"
    return f"Choose from: {listing(names)}."


def listing(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, most: int) -> str:
    """Put a text on one line, and cut out its middle if it is longer than this."""
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: 2 * most // 3]}…{line[-(most // 3 - 1) :]}"
