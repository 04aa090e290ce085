"""Hold what a layout made of a file's first records against those records, and mend all of them alike."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from xxhash import xxh3_64_hexdigest

from rq.conversation.messages import ChatTurn
from rq.core.jsontext import as_text, dump_bytes, dumps
from rq.core.report import Row
from rq.core.values import natural_key
from rq.formats.converter import Converter
from rq.formats.homemade.key_names import normalise_key
from rq.formats.layout import COMMON_KEYS, FirstRecords, Guess, Layout
from rq.formats.location import PathStep, step_folder, step_in_path
from rq.formats.records import Record, cut_after
from rq.formats.source import ConvertedValue, NotRolloutsError, Source
from rq.store.packed_rows import wording_id

_MOST_RECORDS, _MOST_BYTES = 2048, 8 << 20


def make_guesses(first: list[ConvertedValue], rest: Iterator[ConvertedValue], source: Source, layout: Layout) -> None:
    """Moves as many readings from `rest` to `first` as it needs, mends them, and leaves its verdicts in the cursor."""
    sample = FirstRecords(list(_records(first)), source, layout)
    if not sample.records:
        return
    guesses = [guess for guess in _guesses(layout) if guess.may_apply(sample)]
    if guesses or source.mapping or source.step is not None:
        source.cursor["sample_is_short"] = not _fill_sample(sample, first, rest)
    for guess in guesses:
        if verdict := guess.decide(sample):
            source.cursor.setdefault("verdicts", {})[guess.name] = verdict
            for record in sample.records:
                guess.apply(record, verdict, source)
    if folder := step_folder(source.path, layout):
        is_its_step = source.step is not None or sample.records[0].step == int(folder[1])
        source.cursor["folder_is_step"] = is_its_step or bool(layout.version_in_folder)
    _note_unused_options(sample)


def apply_guesses(converted: Iterator[ConvertedValue], source: Source, layout: Layout) -> Iterator[ConvertedValue]:
    found = verdicts(source.cursor)
    guesses = [guess for guess in _guesses(layout) if guess.name in found]

    def apply(value: ConvertedValue) -> ConvertedValue:
        for record in _records([value]):
            for guess in guesses:
                guess.apply(record, found[guess.name], source)
        return value

    return map(apply, converted) if guesses else converted


def verdicts(cursor: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = cursor.get("verdicts", {})
    return found


def may_change(cursor: dict[str, Any]) -> bool:
    """Whether the file ended before the sample was full."""
    return bool(cursor.get("sample_is_short"))


def _guesses(layout: Layout) -> tuple[Guess, ...]:
    return *_FOR_EVERY_LAYOUT, *layout.guesses


def _records(converted: Iterable[ConvertedValue]) -> Iterator[Record]:
    return (content for value in converted for content in value.contents if isinstance(content, Record))


def _fill_sample(sample: FirstRecords, first: list[ConvertedValue], rest: Iterator[ConvertedValue]) -> bool:
    """Returns whether the sample is full."""
    size = 0
    while len(first) < _MOST_RECORDS and len(sample.records) < _MOST_RECORDS and size < _MOST_BYTES:
        if (value := next(rest, None)) is None:
            return False
        first.append(value)
        for record in _records([value]):
            sample.records.append(record)
            size += len(record.input or "") + len(record.output or "")
        size = max(size, sample.source.cursor.get("offset", 0))
    return True


def _note_unused_options(sample: FirstRecords) -> None:
    source = sample.source
    if source.step is not None and any(record.step != source.step for record in sample.records):
        source.note("--step is for records without a step, and these have their own")
    for name, key in source.mapping.items():
        is_noted = any(note.startswith(f"--map names {key},") for note in source.notes)
        field = "output" if name == "messages" else name
        if not is_noted and all(getattr(record, field) is None for record in sample.records):
            source.note(f"--map {name}={key} gives no {name} in any of the first records")


_PLACEHOLDERS = (0, -1)


def _differs_from_the_path(sample: FirstRecords) -> bool:
    source, first = sample.source, sample.records[0]
    in_path = step_in_path(source.path, sample.layout)
    may_guess = source.step is None and "step" not in source.mapping and not first.exported
    return may_guess and in_path is not None and first.step not in (None, in_path.number)


def _step_of_the_path(sample: FirstRecords) -> list[int] | None:
    source, constant = sample.source, sample.records[0].step
    in_path = step_in_path(source.path, sample.layout)
    assert in_path
    if any(record.step != constant for record in sample.records) or _is_one_of_many_steps(source, constant):
        return None
    siblings = _siblings(in_path.before, in_path.after, os.stat(os.path.dirname(in_path.before)).st_mtime_ns)
    others = [path for path in dict.fromkeys([*siblings[:1], *siblings[-1:]]) if path != source.path]
    if any(_first_step(path, sample) != constant for path in others):
        return None
    is_placeholder = constant in _PLACEHOLDERS
    if _is_bare_number(in_path):  # As shards are numbered too
        numbers = [path[len(in_path.before) : -len(in_path.after)] for path in siblings]
        may_be_shards = numbers[:2] == ["0", "1"] or (numbers[:2] == ["1", "2"] and not is_placeholder)
        if may_be_shards or not others:
            return None
    elif not (others or (is_placeholder and in_path.number > 1 and os.sep not in in_path.after)):
        return None
    source.note(f"the records all say step {constant}, so the number in the path is taken; --map step=KEY overrules")
    return [in_path.number]


def _is_bare_number(in_path: PathStep) -> bool:
    return in_path.before.endswith(os.sep)


def _is_one_of_many_steps(source: Source, step: int | None) -> bool:
    """Then it is a run that only started from the checkpoint in its folder's name."""
    own, _, suffix = source.name.partition(".")
    return own == str(step) and len(glob.glob(f"{glob.escape(source.beside('.'))}/[0-9]*.{suffix}*")) > 1


@lru_cache(maxsize=16)
def _siblings(before: str, after: str, folder_changed_at: int) -> list[str]:
    paths = glob.glob(f"{glob.escape(before)}[0-9]*{glob.escape(after)}")
    return sorted((path for path in paths if path[len(before) : -len(after)].isdigit()), key=natural_key)


def _first_step(path: str, sample: FirstRecords) -> int | None:
    own = sample.source
    guessed: Row = {key: own.cursor[key] for key in ("records", "keys") if key in own.cursor}
    other = Source(path, guessed, own.mapping, own.max_record_size, container=own.container)
    with suppress(OSError, ValueError, NotRolloutsError):
        for value in other.values_from_start():
            contents = Converter(sample.layout, other).convert(value).contents
            return next((content.step for content in contents if isinstance(content, Record)), None)
    return None


def _take_step(record: Record, step: list[int], _: Source) -> None:
    record.extra.setdefault("step", record.step)
    [record.step] = step


CONSTANT_STEP = Guess("path_step", _differs_from_the_path, _step_of_the_path, _take_step)


_ACKNOWLEDGEMENT = re.compile(r"(?:Ok|OK|Okay|Understood)[.!][^\n]{0,120}")
_LONGEST_SCRIPT = 40
_TEMPLATED_PROMPT = re.compile(
    r"\s*(?:<[^>\n]{1,30}>)?(?:(?:system|user)\n.*?\nassistant\n"
    r"|<\|im_start\|>(?:system|user)\n.*?<\|im_start\|>assistant\n"
    r"|<\|start_header_id\|>(?:system|user).*?assistant<\|end_header_id\|>\s*"
    r"|<start_of_turn>user\n.*?<start_of_turn>model\n|<｜User｜>.*?<｜Assistant｜>)",
    re.DOTALL,
)


def _turns_digest(turns: list[ChatTurn]) -> str:
    return xxh3_64_hexdigest(dump_bytes([[turn.role, turn.text] for turn in turns]))


def _assistant_indexes(turns: list[ChatTurn]) -> list[int]:
    """The places of the assistant's turns."""
    return [at for at, turn in enumerate(turns[:_LONGEST_SCRIPT]) if turn.role == "assistant"]


def _scripted_openings(sample: FirstRecords) -> list[str]:
    """Openings that end in a reply which the model didn't write: many conversations share it, whatever their task."""
    conversations = [record.conversation for record in sample.records if record.conversation]
    by_opening: defaultdict[str, list[list[ChatTurn]]] = defaultdict(list)
    for turns in conversations:
        if replies := _assistant_indexes(turns):
            by_opening[_turns_digest(turns[: replies[0]])].append(turns)
    scripts = []
    for alike in by_opening.values():
        length = _shared_length(alike)
        script, asked = alike[0][:length], [turns[length] for turns in alike if len(turns) > length]
        if (
            len(asked) >= 3
            and 8 * len(alike) >= len(conversations)
            and len(set(asked)) > 1
            and _ends_in_a_reply(script, asked)
        ):
            scripts.append(_turns_digest(script))
            continue
        first = _assistant_indexes(alike[0])[0] + 1
        is_answered = all(len(_assistant_indexes(turns)) > 1 for turns in alike)
        is_acknowledged = length >= first and _ACKNOWLEDGEMENT.fullmatch(script[first - 1].text.strip())
        if is_answered and is_acknowledged and _ends_in_a_reply(script[:first], [turns[first] for turns in alike]):
            scripts.append(_turns_digest(script[:first]))
    if scripts:
        sample.source.note("the conversations open with a scripted reply, which is read as part of the input")
    return sorted(scripts)


def _shared_length(conversations: list[list[ChatTurn]]) -> int:
    return next(
        (at for at, turns in enumerate(zip(*conversations, strict=False)) if len(set(turns)) > 1),
        min(map(len, conversations)),
    )


def _ends_in_a_reply(script: list[ChatTurn], following: list[ChatTurn]) -> bool:
    """A first move that every sample makes, such as a look around, has a tool's answer before or after it."""
    roles = [turn.role for turn in script]
    is_plain_talk = "tool" not in roles and not any("<tool_call>" in turn.text for turn in script[1:])
    return roles[-1] == "assistant" and is_plain_talk and all(turn.role == "user" for turn in following)


def _cut_after_script(record: Record, scripts: list[str], _: Source) -> None:
    turns = record.conversation or []
    for at in _assistant_indexes(turns):
        if _turns_digest(turns[: at + 1]) in scripts:
            cut_after(record, at + 1)
            return


def _starts_with_a_question(sample: FirstRecords) -> bool:
    return not sample.records[0].exported and _TEMPLATED_PROMPT.match(sample.records[0].output or "") is not None


def _are_questions_in_outputs(sample: FirstRecords) -> bool:
    heads = [_TEMPLATED_PROMPT.match(record.output or "") for record in sample.records]
    inputs = {record.input for record in sample.records}
    questions = {head[0] for head in heads if head}
    are_mostly_asked = 10 * heads.count(None) <= len(heads)
    if len(inputs) > 1 or not are_mostly_asked or (any(inputs) and len(questions) < 2):
        return False
    sample.source.note("the outputs begin with the question, which is read as part of the input")
    return True


def _move_question(record: Record, _: bool, source: Source) -> None:
    if record.output and (head := _TEMPLATED_PROMPT.match(record.output)):
        record.input = f"{record.input}\n{head[0]}" if record.input else head[0]
        record.output, cut = record.output[head.end() :], len(head[0].encode())
        if record.known is not None:
            left = [span for span in record.known if span.end > cut]
            record.known = [span._replace(start=max(span.start, cut) - cut, end=span.end - cut) for span in left]


def _is_truth_newly_read(sample: FirstRecords) -> bool:
    """So the first release gave this file's rollouts their ids without it."""
    had_one = any(key in sample.records[0].extra for key in COMMON_KEYS["ground_truth"].split())
    return bool(sample.source.cursor.get("keys", {}).get("ground_truth")) and not had_one


def _has_one_truth_per_input(sample: FirstRecords) -> bool:
    pairs = {(record.input, dumps(record.ground_truth)) for record in sample.records}
    return all(text for text, _ in pairs) and len(pairs) == len(dict(pairs))


def _identify_by_input(record: Record, _: bool, source: Source) -> None:
    record.prompt_id = wording_id(record.input.encode(), b"null") if record.input else None


SCRIPTED_OPENING = Guess(
    "scripts", lambda sample: sample.records[0].conversation, _scripted_openings, _cut_after_script
)
QUESTION_IN_OUTPUT = Guess("question_in_output", _starts_with_a_question, _are_questions_in_outputs, _move_question)
TRUTH_ADDS_NOTHING = Guess("truth_adds_nothing", _is_truth_newly_read, _has_one_truth_per_input, _identify_by_input)


_MOST_TRIALS = 64
_SHORTEST_QUESTION = 16

_Key = Callable[[Record], Hashable]


def _prompt_key(record: Record) -> Hashable:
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
    """A simulated user makes a group's prompts differ. But not its answers, and no prompt recurs across groups."""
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
    """The key, and the wordings that need it, unless all do. The others keep the ids that their text gives them."""
    if "mixed_group" in dict(sample.source.warnings):
        return None
    rollouts = [record for record in sample.records if not record.turn and record.task is None]
    for key in _task_keys(sample) if rollouts else ():
        task = partial(_value_of, key)
        if _identifies_tasks_better(rollouts, task):
            sample.source.note(f"the input doesn't identify the task, so '{key}' does; --map task=KEY chooses another")
            return [key, None]
        if shared := _prompts_shared_by_tasks(rollouts, task):
            sample.source.note(f"a few tasks have the same input, and '{key}' tells them apart")
            return [key, shared]
    return None


def _value_of(key: str, record: Record) -> str:
    return dumps(record.extra.get(key))


def _prompts_shared_by_tasks(rollouts: list[Record], task: _Key) -> list[str]:
    by_task = _grouped(rollouts, task)
    if (_usual_size(by_task) or 0) < 2 or _share_mixed(by_task, _prompt_key) > 0.25:
        return []
    return sorted(
        {_prompt_digest(group[0]) for group in _grouped(rollouts, _prompt_key) if len(set(map(task, group))) > 1}
    )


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
    if record.extra.get(key) not in (None, "") and (prompts is None or _prompt_digest(record) in prompts):
        record.task = as_text(record.extra[key])


def _opening_line(record: Record) -> str:
    return (record.output or "").lstrip().partition("\n")[0].strip()


def _may_open_with_the_task(sample: FirstRecords) -> bool:
    first = sample.records[0]
    is_several_lines = _opening_line(first) != (first.output or "").strip()
    return _may_guess_groups(sample) and first.group_id is None and is_several_lines


def _opens_with_the_task(sample: FirstRecords) -> bool:
    """A model would not spread its opening lines so evenly."""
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
    """Then nothing says that two groups have one prompt, and they must not be counted as if they had."""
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


# In order: each sees the records as the ones before left them
_FOR_EVERY_LAYOUT = (
    CONSTANT_STEP,
    SCRIPTED_OPENING,
    QUESTION_IN_OUTPUT,
    TRUTH_ADDS_NOTHING,
    KEY_SPANS_PROMPTS,
    TASK_KEY,
    OPENING_LINE_IS_TASK,
    EACH_GROUP_IS_A_TASK,
)
