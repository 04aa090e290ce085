"""What makes a group, and what makes a prompt the same one at another step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

from xxhash import xxh3_64_hexdigest

from rq.core.jsontext import as_text, dump_bytes, dumps
from rq.formats.homemade.spellings import plain_key
from rq.formats.layout import Guess, Sample
from rq.formats.records import Record
from rq.formats.source import Source

_MOST_TRIALS = 64
_SHORTEST_QUESTION = 16

_Key = Callable[[Record], Hashable]


def _wording(record: Record) -> Hashable:
    return record.input, _truth(record)


def _truth(record: Record) -> str:
    return dumps(record.ground_truth)


def _grouped(records: Iterable[Record], key: _Key) -> list[list[Record]]:
    """Within each step."""
    groups: defaultdict[Hashable, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.split, record.step, key(record)].append(record)
    return list(groups.values())


def _share_mixed(groups: list[list[Record]], by: _Key) -> float:
    """Of the rows, in groups whose members differ."""
    return sum(len(group) for group in groups if len(set(map(by, group))) > 1) / max(1, sum(map(len, groups)))


def _usual_size(groups: list[list[Record]]) -> int | None:
    """If nearly all have it."""
    [(size, count)] = Counter(map(len, groups)).most_common(1)
    return size if 4 * count >= 3 * len(groups) else None


def _is_left_to_rq(sample: Sample) -> bool:
    source = sample.source
    return not (source.group_size or "task" in source.mapping or sample.records[0].exported)


def _has_writers_key(sample: Sample) -> bool:
    first = sample.records[0]
    is_mapped = "group_id" in sample.source.mapping
    return _is_left_to_rq(sample) and not is_mapped and bool(first.group_id and first.input) and first.episode is None


def _spans_prompts(sample: Sample) -> bool:
    """A simulated user makes a group's prompts differ. But not its answers, and no prompt recurs across groups."""
    rollouts = [record for record in sample.records if record.group_id and record.episode is None]
    by_key, by_wording = _grouped(rollouts, lambda record: record.group_id), _grouped(rollouts, _wording)
    if _share_mixed(by_key, lambda record: record.input) <= 0.5:
        return False
    cut_across = (_usual_size(by_wording) or 0) > 1 and _share_mixed(by_wording, lambda record: record.group_id) > 0.5
    if _share_mixed(by_key, _truth) <= 0.5 and not (cut_across and not _task_keys(sample)):
        return False
    sample.source.doubt(
        "mixed_group",
        "the dump's group key spans different prompts, so rq groups by prompt. To keep the key: --map group_id=KEY",
    )
    return True


def _drop_key(record: Record, _: bool, source: Source) -> None:
    record.group_id = None


def _task_keys(sample: Sample) -> list[str]:
    spelled = {plain_key(key): key for key, value in sample.records[0].extra.items() if isinstance(value, str | int)}
    return [spelled[name] for name in sample.layout.task_keys.split() if name in spelled]


def _task_key(sample: Sample) -> list[Any] | None:
    """The key, and the wordings that need it, unless all do. The others keep the ids that their text gives them."""
    if "mixed_group" in dict(sample.source.doubts):
        return None
    rollouts = [record for record in sample.records if not record.turn and record.task is None]
    for key in _task_keys(sample) if rollouts else ():
        task = partial(_value_of, key)
        if _says_more_than_the_input(rollouts, task):
            sample.source.note(f"the input doesn't identify the task, so '{key}' does; --map task=KEY chooses another")
            return [key, None]
        if shared := _shared_by_tasks(rollouts, task):
            sample.source.note(f"a few tasks have the same input, and '{key}' tells them apart")
            return [key, shared]
    return None


def _value_of(key: str, record: Record) -> str:
    return dumps(record.extra.get(key))


def _shared_by_tasks(rollouts: list[Record], task: _Key) -> list[str]:
    by_task = _grouped(rollouts, task)
    if (_usual_size(by_task) or 0) < 2 or _share_mixed(by_task, _wording) > 0.25:
        return []
    return sorted({_digest(group[0]) for group in _grouped(rollouts, _wording) if len(set(map(task, group))) > 1})


def _digest(record: Record) -> str:
    return xxh3_64_hexdigest(dump_bytes(_wording(record)))


def _says_more_than_the_input(rollouts: list[Record], task: _Key) -> bool:
    if not any(record.input for record in rollouts):
        return True
    by_task, by_wording = _grouped(rollouts, task), _grouped(rollouts, _wording)
    if len(set(map(task, rollouts))) < 2 or _share_mixed(by_task, _truth) > 0.25:
        return False
    if all(len(group) == 1 for group in by_task):  # It may just number the rows
        return len(set(map(_wording, rollouts))) == 1 and len(by_task) > 2
    if _share_mixed(by_wording, task) > 0.25:
        return True
    # It may name a kind of task, unless it comes in even trials and the wordings don't
    has_trials = 1 < (_usual_size(by_task) or 0) <= _MOST_TRIALS and (_usual_size(by_wording) or 1) == 1
    return has_trials and _share_mixed(by_task, _wording) > 0.5


def _take_task(record: Record, verdict: list[Any], _: Source) -> None:
    key, wordings = verdict
    if record.extra.get(key) not in (None, "") and (wordings is None or _digest(record) in wordings):
        record.task = as_text(record.extra[key])


def _opening_line(record: Record) -> str:
    return (record.output or "").lstrip().partition("\n")[0].strip()


def _may_open_with_the_task(sample: Sample) -> bool:
    first = sample.records[0]
    is_several_lines = _opening_line(first) != (first.output or "").strip()
    return _is_left_to_rq(sample) and first.group_id is None and is_several_lines


def _opens_with_the_task(sample: Sample) -> bool:
    """A model would not spread its opening lines so evenly."""
    records = sample.records
    first = _wording(records[0])
    if any(record.task or record.group_id or _wording(record) != first for record in records):
        return False
    by_line = _grouped(records, _opening_line)
    are_questions = all(len(_opening_line(record)) >= _SHORTEST_QUESTION for record in records)
    if len(set(map(_opening_line, records))) < 3 or (_usual_size(by_line) or 0) < 2 or not are_questions:
        return False
    sample.source.note("the input doesn't identify the task, so an output's first line does; --map task=KEY overrules")
    return True


def _take_opening_line(record: Record, _: bool, source: Source) -> None:
    record.task = _opening_line(record)


def _do_groups_share_their_input(sample: Sample) -> bool:
    """Then nothing says that two groups have one prompt, and they must not be counted as if they had."""
    by_wording = _grouped(sample.records, _wording)
    return (
        len({record.input for record in sample.records}) == 1 and _share_mixed(by_wording, lambda r: r.group_id) > 0.5
    )


def _take_group(record: Record, _: bool, source: Source) -> None:
    record.task = record.task or f"{record.step}/{record.group_id}"


KEY_SPANS_PROMPTS = Guess("key_spans_prompts", _has_writers_key, _spans_prompts, _drop_key)
TASK_KEY = Guess("task_key", lambda sample: _is_left_to_rq(sample) and _task_keys(sample), _task_key, _take_task)
OPENING_LINE_IS_TASK = Guess("opening_line", _may_open_with_the_task, _opens_with_the_task, _take_opening_line)
EACH_GROUP_IS_A_TASK = Guess(
    "group_is_task", lambda sample: sample.source.group_size, _do_groups_share_their_input, _take_group
)
