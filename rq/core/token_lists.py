"""Lists with a number for each token, and the masks that say which tokens were trained on."""

from collections.abc import Callable
from math import fsum
from typing import Any

from rq.core.values import as_bounded_number

MASK_KEYS = ("masks", "token_loss_mask", "mask", "loss_mask", "loss_masks", "response_mask", "action_mask")
SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "mean": lambda own: fsum(own) / len(own),
    "min": min,
    "max": max,
}


def trained_places(mask: list[Any]) -> list[int]:
    """A mask has 0 for a token that is not trained on. That of Atropos has -100, and else the token's id."""
    untrained = (-100,) if -100 in mask else (0, None)
    return [place for place, flag in enumerate(mask) if flag not in untrained]


def summary_of(how: str, values: Any, mask: Any) -> float | None:
    """Sum up a list's numbers. A mask of the same length leaves out the filler that stands for a tool's tokens."""
    if not isinstance(values, list):
        return None
    if isinstance(mask, list) and len(mask) == len(values):
        values = [values[place] for place in trained_places(mask)]
    numbers = [number for number in map(as_bounded_number, values) if number is not None]
    return SUMMARIES[how](numbers) if numbers else None
