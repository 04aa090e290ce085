"""Read the trainer's metric logs. Only names and numbers are kept, since logs also hold keys and paths."""

from collections.abc import Iterator
from contextlib import suppress

from rq.formats.logs.console import CONSOLE
from rq.formats.logs.log_format import LogFormat, Scalars
from rq.formats.logs.records import RECORDS, TRAINER_STATE
from rq.formats.logs.tensorboard import TENSORBOARD
from rq.formats.logs.wandb import WANDB
from rq.formats.source import NotRolloutsError, Source

LOG_FORMATS = {own.name: own for own in (TENSORBOARD, WANDB, TRAINER_STATE, RECORDS, CONSOLE)}


def log_format_of(path: str, was_named: bool) -> LogFormat | None:
    """The format of a metric log, or None for any other file. It reads a few megabytes at most."""
    with suppress(OSError, ValueError):
        head = next(Source(path).chunks(size=1 << 16), b"")
        for own in LOG_FORMATS.values():
            with suppress(NotRolloutsError):
                if own.recognise(Source(path, was_named=was_named), head):
                    return own
    return None


def read_log(log_format: LogFormat, source: Source) -> Iterator[Scalars]:
    """Yield a log's scalars from its cursor on, by the step of the rollouts. Damage raises ValueError.

    slime and miles number their `train/` metrics by optimiser updates, of which one batch of rollouts may have several.
    Those are given to the batch that was logged last.
    """
    for step, values in log_format.read(source):
        if "rollout/raw_reward" in values:
            source.cursor["rollout"] = step
        elif "rollout" in source.cursor and any(name.startswith("train/") for name in values):
            step = source.cursor["rollout"]
        yield step, values
