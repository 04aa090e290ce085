"""Names of earlier attempts. When a dump is rewritten, as after a resume, its old rollouts move to the run NAME~N."""

_MARK = "~"


def is_earlier_attempt(run: str) -> bool:
    return _MARK in run


def attempt_name(run: str, number: int) -> str:
    return f"{run}{_MARK}{number}"


def run_behind(name: str) -> str:
    """The name of the current run, given that name or the name of one of its earlier attempts."""
    return name.partition(_MARK)[0]


def current_name(name: str) -> str:
    """Respell a name so that it can't be mistaken for that of an earlier attempt."""
    return name.replace(_MARK, "-")
