"""Guess that a file has a row for each turn of an episode, and that its `step` may count those turns."""

from collections import defaultdict
from itertools import groupby, pairwise

from rq.core.jsontext import as_text
from rq.core.values import as_integer
from rq.formats.layout import TASK_KEYS, FirstRecords, Guess
from rq.formats.records import Record
from rq.formats.source import Source

_EPISODE_KEYS = ("episode_id", "episode", "episode_idx", "trajectory_id", "traj_id", "traj_uid", "game_id")
_TURN_KEYS = ("turn", "turn_id", "turn_idx", "turn_index", "step_idx", "step_index", "step")


def _value(record: Record, key: str) -> object:
    """Return what a row has under a key, even if the record has taken it for its step or its request id."""
    return record.extra.get(key, {"step": record.step, "trajectory_id": record.request_id}.get(key))


def _keys(sample: FirstRecords) -> list[str] | None:
    first, mapping = sample.records[0], sample.source.mapping
    if first.episode is not None or first.exported or "episode" in mapping:
        return None
    keys = (*_EPISODE_KEYS, *(TASK_KEYS.split() if "done" in first.extra else ()))  # As an environment's loop logs
    episode = next((key for key in keys if _value(first, key) is not None), None)
    turn = next((key for key in _TURN_KEYS if as_integer(_value(first, key)) in (0, 1)), None)
    return [episode, turn] if episode and turn and not (turn == "step" and "step" in mapping) else None


def _turns_count_up(sample: FirstRecords) -> list[str] | None:
    """Return the keys of the episode and the turn, if the turns of each episode count up from the same start.

    Training steps do that too where a sample's number comes again at each, but then a step's rows lie together.
    """
    keys = _keys(sample)
    assert keys
    episode_key, turn_key = keys
    names = [(None if turn_key == "step" else row.step, as_text(_value(row, episode_key))) for row in sample.records]
    turns: defaultdict[object, list[int]] = defaultdict(list)
    for name, record in zip(names, sample.records, strict=True):
        turns[name].append(as_integer(_value(record, turn_key)) or 0)
    start = turns[names[0]][0]
    moves = [pair for own in turns.values() for pair in pairwise([start - 1, *own])]
    # A task that is tried again starts afresh
    all_count_up = all(turn in (start, before + 1) for before, turn in moves) and any(turn > start for _, turn in moves)
    are_scattered = turn_key == "step" and (len(list(groupby(names))) > len(turns) or len(turns) < 2)
    if are_scattered or not all_count_up:
        return None
    sample.source.note(
        f"rows with the same '{episode_key}' are the turns of one episode, which '{turn_key}' counts. Its score is that"
        " of its last row; --map episode=none overrules"
    )
    return keys


def _take_turn(record: Record, keys: list[str], source: Source) -> None:
    episode, turn = (_value(record, key) for key in keys)
    if episode is not None:
        record.episode, record.turn = f"{source.name}:{as_text(episode)}", as_integer(turn)
    if keys[1] == "step":
        record.extra.setdefault("turn", record.step)
        record.step = source.step


ROWS_ARE_TURNS = Guess("turns", _keys, _turns_count_up, _take_turn)
