"""verl's V1 trainer writes PROMPT_SAMPLE_TURN as its `uid`. Other uids, such as aime_2024_3, only look so."""

import re
from collections import defaultdict
from typing import NamedTuple

from rq.core.jsontext import dumps
from rq.core.values import dig
from rq.formats.records import Record
from rq.formats.source import Change, Source

_UID = re.compile(r"(.+)_([0-9]{1,9})_([0-9]{1,9})")
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_FILLER = re.compile(r"pad[0-9a-f]{32}_[0-9]+_0")
_MOST_SAMPLES = 1024
_OPENING_CHARS = 2000


class _Row(NamedTuple):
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
            source.cursor["uids_are_turns"] = _are_turns(source)
        if not source.cursor["uids_are_turns"]:
            return
    record.group_id, record.episode, record.turn = parts[1], f"{parts[1]}_{parts[2]}", int(parts[3])


def revisit(source: Source) -> Change:
    """Rows that came later may show what the first could not."""
    if "uids_are_turns" in source.cursor and source.cursor["uids_are_turns"] != _are_turns(source):
        return Change.OUTDATED
    return Change.CONTINUED


def _are_turns(source: Source) -> bool:
    groups: defaultdict[str, list[_Row]] = defaultdict(list)
    for value in source.values_from_start():
        row = value.data if isinstance(value.data, dict) else {}
        uid = row.get("uid") or dig(row, "extra.uid") or row.get("request_id")
        if isinstance(uid, str) and not is_filler(uid) and (parts := _UID.fullmatch(uid)):
            text, truth = str(row.get("input")), dumps(row.get("gts", row.get("ground_truth")))
            key = dumps([row.get("run"), row.get("split"), row.get("step"), parts[1]])
            groups[key].append(_Row(int(parts[2]), int(parts[3]), text[:_OPENING_CHARS], hash(text), truth))
    return all(map(_is_group_of_episodes, groups.values()))


def _is_group_of_episodes(rows: list[_Row]) -> bool:
    """Samples of one prompt, each with turns that count up from 0."""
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
