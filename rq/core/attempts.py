"""Rollouts that a later attempt replaced live on in the run NAME~N. The view `rollouts` leaves those out."""

_MARK = "~"


def is_earlier_attempt(run: str) -> bool:
    return _MARK in run


def attempt_name(run: str, number: int) -> str:
    return f"{run}{_MARK}{number}"


def run_behind(name: str) -> str:
    """The current run of which this is an attempt, or the run itself."""
    return name.partition(_MARK)[0]


def current_name(name: str) -> str:
    """A name that can't be mistaken for an earlier attempt."""
    return name.replace(_MARK, "-")
