"""Guess where the prompt ends and the model's own text begins."""

import re
from collections import defaultdict

from xxhash import xxh3_64_hexdigest

from rq.conversation.messages import ChatTurn
from rq.core.jsontext import dump_bytes
from rq.formats.layout import COMMON_KEYS, FirstRecords, Guess
from rq.formats.records import Record, cut_after
from rq.formats.source import Source
from rq.store.packed_rows import wording_id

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
    return [at for at, turn in enumerate(turns[:_LONGEST_SCRIPT]) if turn.role == "assistant"]


def _scripted_openings(sample: FirstRecords) -> list[str]:
    """Return the hashes of openings that end in a reply which the model didn't write.

    Such a reply, as in a few-shot prompt, is shared by many conversations whatever their task.
    """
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
    """Tell a scripted reply from a first move that every sample makes, which has a tool's answer before or after it."""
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
    """Whether the ground truth is under a guessed key.

    Format 1 gave such rollouts their ids without it, and ids must last.
    """
    had_one = any(key in sample.records[0].extra for key in COMMON_KEYS["ground_truth"].split())
    return bool(sample.source.cursor.get("keys", {}).get("ground_truth")) and not had_one


def _has_one_truth_per_input(sample: FirstRecords) -> bool:
    truths: dict[str, str] = {}
    for record in sample.read_all():
        truth = xxh3_64_hexdigest(dump_bytes(record.ground_truth))
        if not record.input or truths.setdefault(xxh3_64_hexdigest(record.input.encode()), truth) != truth:
            return False
    return True


def _identify_by_input(record: Record, _: bool, source: Source) -> None:
    record.prompt_id = wording_id(record.input.encode(), b"null") if record.input else None


SCRIPTED_OPENING = Guess(
    "scripts", lambda sample: sample.records[0].conversation, _scripted_openings, _cut_after_script
)
QUESTION_IN_OUTPUT = Guess("question_in_output", _starts_with_a_question, _are_questions_in_outputs, _move_question)
TRUTH_ADDS_NOTHING = Guess("truth_adds_nothing", _is_truth_newly_read, _has_one_truth_per_input, _identify_by_input)
