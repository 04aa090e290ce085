"""verl's classic and V1 trainers, and Absolute Zero, which is built on verl."""

import math
import os
import re
from collections import defaultdict
from typing import NamedTuple

from rq.core.jsontext import dumps
from rq.core.values import as_number, dig
from rq.formats.layout import Layout, are_lists, columns, has
from rq.formats.location import location_of
from rq.formats.records import Filler, Record
from rq.formats.source import FileChange, Source

_UID = re.compile(r"(.+)_([0-9]{1,9})_([0-9]{1,9})")
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_FILLER = re.compile(r"pad[0-9a-f]{32}_[0-9]+_0")
_MOST_SAMPLES = 1024
_OPENING_CHARS = 2000


class _UidRow(NamedTuple):
    sample: int
    turn: int
    opening: str  # Of its input
    input_hash: int
    truth: str


def is_filler(uid: object) -> bool:
    return isinstance(uid, str) and _FILLER.fullmatch(uid) is not None


def read_uid(record: Record, uid: object, source: Source) -> None:
    parts = _UID.fullmatch(uid) if isinstance(uid, str) else None
    if parts is None:
        return
    if not _UUID.fullmatch(parts[1]):  # Stock verl's always are
        if "uids_are_turns" not in source.cursor:
            source.cursor["uids_are_turns"] = _uids_are_turns(source)
        if not source.cursor["uids_are_turns"]:
            return
    record.group_id, record.episode, record.turn = parts[1], f"{parts[1]}_{parts[2]}", int(parts[3])


def check_uids_again(source: Source) -> FileChange:
    """Have the file read again if its new rows change whether the uids number the turns of episodes."""
    if "uids_are_turns" in source.cursor and source.cursor["uids_are_turns"] != _uids_are_turns(source):
        return FileChange.OUTDATED
    return FileChange.CONTINUED


def _uids_are_turns(source: Source) -> bool:
    groups: defaultdict[str, list[_UidRow]] = defaultdict(list)
    for value in source.values_from_start():
        row = value.data if isinstance(value.data, dict) else {}
        uid = row.get("uid") or dig(row, "extra.uid") or row.get("request_id")
        if isinstance(uid, str) and not is_filler(uid) and (parts := _UID.fullmatch(uid)):
            text, truth = str(row.get("input")), dumps(row.get("gts", row.get("ground_truth")))
            key = dumps([row.get("run"), row.get("split"), row.get("step"), parts[1]])
            groups[key].append(_UidRow(int(parts[2]), int(parts[3]), text[:_OPENING_CHARS], hash(text), truth))
    return all(map(_is_group_of_episodes, groups.values()))


def _is_group_of_episodes(rows: list[_UidRow]) -> bool:
    """Whether these rows are samples of one prompt, each with turns that count up from 0."""
    turns: defaultdict[int, list[int]] = defaultdict(list)
    for row in sorted(rows):
        turns[row.sample].append(row.turn)
    if max(turns) >= _MOST_SAMPLES or any(own != list(range(len(own))) for own in turns.values()):
        return False
    firsts = [row for row in rows if row.turn == 0]
    if len({row.input_hash for row in firsts}) > 1 or len({row.truth for row in rows}) > 1:
        return False
    # A lone sample has no other to agree with, so its later turns must carry its first one's input on
    return len(firsts) > 1 or all(row.opening.startswith(firsts[0].opening) for row in rows)


# A reward function's `answer` or `label` may well be the model's, so only these are taken for the truth
_KEYS = {"ground_truth": "gts ground_truth", "request_id": "request_id", "messages": ""}


def _unscored_file(path: str) -> str:
    """Return the path at which Absolute Zero saves a step's rollouts before they are scored."""
    return os.path.join(os.path.dirname(path), os.path.basename(path).replace(".jsonl", "_rollout.jsonl"))


def _has_unscored_file(source: Source) -> bool:
    return ".jsonl" in source.name and os.path.exists(_unscored_file(source.path))


def _finish(record: Record, source: Source) -> Filler | None:
    if "has_twin" not in source.cursor:
        source.cursor["has_twin"] = _has_unscored_file(source)
    if source.cursor["has_twin"]:
        record.twin, record.twin_rank = source.occurrence(f"{record.input}\0{record.output}"), 1
    uid = record.extra.get("uid")
    if is_filler(uid):
        return Filler()
    read_uid(record, uid, source)
    if "reward" in record.extra or "overlong_reward" in record.extra:
        _take_trainers_score(record, source)
    if record.request_id is None and isinstance(uid, str | int) and "request_id" not in source.mapping:
        record.request_id = str(record.extra.pop("uid"))
    return None


def _take_trainers_score(record: Record, source: Source) -> None:
    """Restore the trainer's score, with DAPO's length penalty, where a reward function's `score` overwrote it."""
    own, extra = record.score, record.extra
    reward, penalty = as_number(extra.get("reward")), as_number(extra.get("overlong_reward"))
    if own is None or "score" in source.mapping:
        return
    if reward is not None and _are_close(reward, own) and not penalty:
        return
    if reward is not None and _is_validation(source):
        trained_on, spelled = reward, "reward"
    elif penalty and not _has_penalty_already(record, penalty):
        trained_on, spelled = own + penalty, "score + overlong_reward"
    else:
        return
    if not _are_close(trained_on, own):
        record.score, extra["score"] = as_number(trained_on), own
        source.note(f"the score is {spelled}, as the trainer had it. For the reward function's own: --map score=score")


def _has_penalty_already(record: Record, penalty: float) -> bool:
    """Whether the score is the trainer's own.

    A function that returns a bare number overwrites nothing, and `acc` has that number.
    """
    bare = record.extra.get("acc")
    if isinstance(bare, bool) or not isinstance(bare, int | float) or "pred" in record.extra:
        return False
    return _are_close(bare + penalty, record.score or 0)


def _are_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-6)  # The trainer's are float32


def _is_validation(source: Source) -> bool:
    """Whether the file is of validation, the only split in which `reward` is the trainer's."""
    if "split" not in source.cache:
        source.cache["split"] = source.split or location_of(source.path, VERL).split
    return bool(source.cache["split"] == "val")


def _check_change(source: Source) -> FileChange:
    is_unscored_file_new = source.cursor.get("has_twin") is False and _has_unscored_file(source)
    return FileChange.OUTDATED if is_unscored_file_new else check_uids_again(source)


def _finish_unscored(record: Record, source: Source) -> None:
    record.twin = source.occurrence(f"{record.input}\0{record.output}")
    if record.extra.get("saved_at") == "after_rollout" and record.score == 0:
        record.score, record.extra["score"] = None, 0.0
        source.note("Absolute Zero saves rollouts before it scores them, so their 0.0 is read as no score")


VERL = Layout(
    "verl",
    lambda row, _: "input" in row and "score" in row and isinstance(row.get("output", 0), str | None),
    _KEYS,
    finish=_finish,
    companion=_unscored_file,
    check_change=_check_change,
    is_trainer=True,
)

ABSOLUTE_ZERO = Layout(
    "absolute-zero", has("saved_at", "input", "output"), _KEYS, finish=_finish_unscored, is_trainer=True
)

ABSOLUTE_ZERO_EVAL = Layout(
    "absolute-zero-eval",
    lambda row, _: are_lists(row, "inputs", "outputs", "scores"),
    {"input": "inputs", "output": "outputs", "score": "scores"},
    rows=lambda batch, _: columns(batch, "outputs"),
    step_in_path=(r"_generations_(\d+)\.json[^/]*$",),
    files_are_numbered=False,
    run_in_name=r"(.+)_generations_\d+\.json",
    split="val",
)
