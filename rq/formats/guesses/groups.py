"""Guess which rollouts are of the same task, where the input or the dump's own key would mislead."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

from xxhash import xxh3_64_hexdigest

from rq.core.jsontext import as_text, dump_bytes, dumps
from rq.formats.homemade.key_names import normalise_key
from rq.formats.layout import FirstRecords, Guess
from rq.formats.records import Record
from rq.formats.source import Source

_MOST_TRIALS = 64
_SHORTEST_QUESTION = 16

_Key = Callable[[Record], Hashable]


def _prompt_key(record: Record) -> Hashable:
    return record.input, _truth(record)


def _truth(record: Record) -> str:
    return dumps(record.ground_truth)


def _grouped(records: Iterable[Record], key: _Key) -> list[list[Record]]:
    """Group the records of each step by a key."""
    groups: defaultdict[Hashable, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.split, record.step, key(record)].append(record)
    return list(groups.values())


def _share_mixed(groups: list[list[Record]], by: _Key) -> float:
    """Return the share of records that are in a group whose members differ in this key."""
    return sum(len(group) for group in groups if len(set(map(by, group))) > 1) / max(1, sum(map(len, groups)))


def _usual_size(groups: list[list[Record]]) -> int | None:
    """Return the size that at least three groups in four have, or None."""
    [(size, count)] = Counter(map(len, groups)).most_common(1)
    return size if 4 * count >= 3 * len(groups) else None


def _may_guess_groups(sample: FirstRecords) -> bool:
    source = sample.source
    return not (source.group_size or "task" in source.mapping or sample.records[0].exported)


def _has_writers_key(sample: FirstRecords) -> bool:
    first = sample.records[0]
    is_mapped = "group_id" in sample.source.mapping
    return (
        _may_guess_groups(sample) and not is_mapped and bool(first.group_id and first.input) and first.episode is None
    )


def _spans_prompts(sample: FirstRecords) -> bool:
    """Whether the dump's group key puts different prompts together.

    A simulated user makes a true group's prompts differ too. But then its ground truths agree, and no prompt recurs
    across groups.
    """
    rollouts = [record for record in sample.records if record.group_id and record.episode is None]
    by_key, by_prompt = _grouped(rollouts, lambda record: record.group_id), _grouped(rollouts, _prompt_key)
    if _share_mixed(by_key, lambda record: record.input) <= 0.5:
        return False
    cut_across = (_usual_size(by_prompt) or 0) > 1 and _share_mixed(by_prompt, lambda record: record.group_id) > 0.5
    if _share_mixed(by_key, _truth) <= 0.5 and not (cut_across and not _task_keys(sample)):
        return False
    sample.source.warn(
        "mixed_group",
        "the dump's group key spans different prompts, so rq groups by prompt. To keep the key: --map group_id=KEY",
    )
    return True


def _drop_key(record: Record, _: bool, source: Source) -> None:
    record.group_id = None


def _task_keys(sample: FirstRecords) -> list[str]:
    spelled = {
        normalise_key(key): key for key, value in sample.records[0].extra.items() if isinstance(value, str | int)
    }
    return [spelled[name] for name in sample.layout.task_keys.split() if name in spelled]


def _task_key(sample: FirstRecords) -> list[Any] | None:
    """Return the key that identifies a task better than the input does, and the prompts that need it (None for all).

    The other prompts keep the ids that their text gives them.
    """
    if "mixed_group" in dict(sample.source.warnings):
        return None
    rollouts = [record for record in sample.records if not record.turn and record.task is None]
    for key in _task_keys(sample) if rollouts else ():
        task = partial(_value_of, key)
        if _identifies_tasks_better(rollouts, task):
            sample.source.note(f"the input doesn't identify the task, so '{key}' does; --map task=KEY chooses another")
            return [key, None]
        if shared := _prompts_shared_by_tasks(sample, rollouts, task):
            sample.source.note(f"a few tasks have the same input, and '{key}' tells them apart")
            return [key, shared]
    return None


def _value_of(key: str, record: Record) -> str:
    return dumps(record.extra.get(key))


def _prompts_shared_by_tasks(sample: FirstRecords, rollouts: list[Record], task: _Key) -> list[str]:
    """Return the digests of the prompts that several tasks of one step have, anywhere in the file."""
    by_task = _grouped(rollouts, task)
    if (_usual_size(by_task) or 0) < 2 or _share_mixed(by_task, _prompt_key) > 0.25:
        return []
    first_tasks: dict[Hashable, Hashable] = {}
    shared = set()
    for record in sample.read_all():
        if not record.turn and record.task is None:
            digest = _prompt_digest(record)
            if first_tasks.setdefault((record.split, record.step, digest), task(record)) != task(record):
                shared.add(digest)
    return sorted(shared)


def _prompt_digest(record: Record) -> str:
    return xxh3_64_hexdigest(dump_bytes(_prompt_key(record)))


def _identifies_tasks_better(rollouts: list[Record], task: _Key) -> bool:
    if not any(record.input for record in rollouts):
        return True
    by_task, by_prompt = _grouped(rollouts, task), _grouped(rollouts, _prompt_key)
    if len(set(map(task, rollouts))) < 2 or _share_mixed(by_task, _truth) > 0.25:
        return False
    if all(len(group) == 1 for group in by_task):  # It may just number the rows
        return len(set(map(_prompt_key, rollouts))) == 1 and len(by_task) > 2
    if _share_mixed(by_prompt, task) > 0.25:
        return True
    # It may name a kind of task, unless it comes in even trials and the wordings don't
    has_trials = 1 < (_usual_size(by_task) or 0) <= _MOST_TRIALS and (_usual_size(by_prompt) or 1) == 1
    return has_trials and _share_mixed(by_task, _prompt_key) > 0.5


def _take_task(record: Record, verdict: list[Any], _: Source) -> None:
    key, prompts = verdict
    if record.extra.get(key) not in (None, "") and (prompts is None or _is_among(_prompt_digest(record), prompts)):
        record.task = as_text(record.extra[key])


def _is_among(digest: str, in_order: list[str]) -> bool:
    at = bisect_left(in_order, digest)
    return in_order[at : at + 1] == [digest]


def _opening_line(record: Record) -> str:
    return (record.output or "").lstrip().partition("\n")[0].strip()


def _may_open_with_the_task(sample: FirstRecords) -> bool:
    first = sample.records[0]
    is_several_lines = _opening_line(first) != (first.output or "").strip()
    return _may_guess_groups(sample) and first.group_id is None and is_several_lines


def _opens_with_the_task(sample: FirstRecords) -> bool:
    """Whether each output begins with its question.

    A model's own opening lines would not come in groups of even size.
    """
    records = sample.records
    first = _prompt_key(records[0])
    if any(record.task or record.group_id or _prompt_key(record) != first for record in records):
        return False
    by_line = _grouped(records, _opening_line)
    are_questions = all(len(_opening_line(record)) >= _SHORTEST_QUESTION for record in records)
    if len(set(map(_opening_line, records))) < 3 or (_usual_size(by_line) or 0) < 2 or not are_questions:
        return False
    sample.source.note("the input doesn't identify the task, so an output's first line does; --map task=KEY overrules")
    return True


def _take_opening_line(record: Record, _: bool, source: Source) -> None:
    record.task = _opening_line(record)


def _do_groups_share_their_input(sample: FirstRecords) -> bool:
    """Whether all groups have the same input, which then says nothing of whether two of them have the same task."""
    by_prompt = _grouped(sample.records, _prompt_key)
    return len({record.input for record in sample.records}) == 1 and _share_mixed(by_prompt, lambda r: r.group_id) > 0.5


def _take_group(record: Record, _: bool, source: Source) -> None:
    record.task = record.task or f"{record.step}/{record.group_id}"


KEY_SPANS_PROMPTS = Guess("key_spans_prompts", _has_writers_key, _spans_prompts, _drop_key)
TASK_KEY = Guess("task_key", lambda sample: _may_guess_groups(sample) and _task_keys(sample), _task_key, _take_task)
OPENING_LINE_IS_TASK = Guess("opening_line", _may_open_with_the_task, _opens_with_the_task, _take_opening_line)
EACH_GROUP_IS_A_TASK = Guess(
    "group_is_task", lambda sample: sample.source.group_size, _do_groups_share_their_input, _take_group
)
