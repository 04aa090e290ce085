"""Cut MemGen's grpo_logs.txt into samples, and join each with its line in grpo_samples.jsonl.

Nothing in the log is escaped, so a sample ends only at a rule that the next sample's exact heading follows.
"""

import codecs
import os
import re
from collections.abc import Iterator
from typing import Any

from rq.core import jsontext
from rq.core.report import Row
from rq.formats.containers.json_stream import json_values
from rq.formats.records import Rejected
from rq.formats.source import Container, FileChange, NotRolloutsError, Source, Value

LOG_NAME, JSON_LOG_NAME = "grpo_logs.txt", "grpo_samples.jsonl"
_EQUALS, _RULE = b"=" * 80, b"\n" + b"-" * 80 + b"\n"
_BANNER = re.compile(rb"(?:\xef\xbb\xbf)?={80}\nGRPO Training Logs - (\w+)\n={80}\n\n")
_HEADING = re.compile(
    rb"(?:\n={80}\nStep: (\d{1,18}) \| Mode: (train|eval)\n={80}\n)?\n\[Sample (\d{1,9})\]\n(?=Prompt: |Image path: )"
)
_LONGEST_HEADING = 300
_NUMBER = r"-?(?:\d+\.\d+|nan|inf)"
_REWARD = re.compile(rf"\nReward: ({_NUMBER}) \| Components: ((?:[^\n:]+: {_NUMBER}(?:, )?)*+)(?=\n|\Z)")
_LAST_REWARD = re.compile(rf"\nReward: ({_NUMBER})(?: \| Components: ([^\n]*))?\Z")
_STOP = re.compile(r"\nStop reason: (\w+)\nCompletion: ")


def _is_log(head: bytes) -> bool:
    return re.match(rb"={80}\r?\nGRPO Training Logs - ", head.removeprefix(codecs.BOM_UTF8)) is not None


def json_log_path(log_path: str) -> str:
    return os.path.join(os.path.dirname(log_path), os.path.basename(log_path).replace(LOG_NAME, JSON_LOG_NAME))


def _json_log_size(source: Source) -> int | None:
    path = json_log_path(source.path)
    return os.path.getsize(path) if path != source.path and os.path.isfile(path) else None


def _check_change(source: Source) -> FileChange:
    """Have the log read again if the JSON log has caught up, or if what looked like the end of a sample wasn't."""
    cursor = source.cursor
    if "twin_size_when_short" in cursor and cursor["twin_size_when_short"] != _json_log_size(source):
        return FileChange.OUTDATED
    if "sample" not in cursor:
        return FileChange.CONTINUED
    following = next(source.chunks(cursor["offset"]), b"")[:_LONGEST_HEADING]
    return FileChange.CONTINUED if _ends_sample(following, cursor["sample"]) else FileChange.OUTDATED


def _ends_sample(following: bytes, number: int) -> bool:
    """Whether the bytes after a rule are the next sample's heading, or as much of one as has been written."""
    if heading := _HEADING.match(following):
        return int(heading[3]) == (0 if heading[1] else number + 1)
    if not following.strip():
        return len(following) < _LONGEST_HEADING
    blocks = [
        b"\n%b\nStep: 0 | Mode: %b\n%b\n\n[Sample 0]\n" % (_EQUALS, mode, _EQUALS) for mode in (b"train", b"eval")
    ]
    following = re.sub(rb"Step: \d{1,18}", b"Step: 0", following)
    headings = (*blocks, b"\n[Sample %d]\n" % (number + 1))
    return any(
        (heading + label).startswith(following) for heading in headings for label in (b"Prompt: ", b"Image path: ")
    )


def _values(source: Source, _: bytes) -> Iterator[Value]:
    cursor, json_size = source.cursor, _json_log_size(source)
    json_source = Source(
        json_log_path(source.path), cursor.setdefault("twin", {}), max_record_size=source.max_record_size
    )
    json_samples = iter(()) if json_size is None else json_values(json_source)
    for line, body in _samples(source):
        json_sample = None if "twin_size_when_short" in cursor else next(json_samples, None)
        if json_sample is None:
            cursor.setdefault("twin_size_when_short", json_size)
        if isinstance(body, Rejected):
            yield Value(line, body)
            continue
        text = body.decode(errors="replace")
        sample = _parse(text, json_sample.data if json_sample and isinstance(json_sample.data, dict) else {}, source)
        yield Value(line, sample, text.count("\ufffd") > body.count("\ufffd".encode()))


def _samples(source: Source) -> Iterator[tuple[int, bytes | Rejected]]:
    cursor = source.cursor
    if cursor.get("abandoned"):
        return
    chunks, buffer = source.chunks(cursor.get("offset", 0)), bytearray()

    def fill(size: int) -> bool:
        while len(buffer) < size and (chunk := next(chunks, b"")):
            buffer.extend(chunk)
        return len(buffer) >= size

    def consume(size: int) -> None:
        cursor["offset"] = cursor.get("offset", 0) + size
        cursor["line"] = cursor.get("line", 1) + buffer.count(b"\n", 0, size)
        del buffer[:size]

    if "trainer" not in cursor:
        fill(_LONGEST_HEADING)
        if banner := _BANNER.match(buffer):
            cursor["trainer"] = banner[1].decode()
            consume(banner.end())
        elif buffer[80:84].count(b"\r"):
            raise NotRolloutsError("a MemGen log whose line ends were changed to CRLF; convert it back with dos2unix")
    while fill(_LONGEST_HEADING) or buffer:
        heading = _HEADING.match(bytes(buffer[:_LONGEST_HEADING]))
        if heading is None and len(buffer) < _LONGEST_HEADING:
            source.unfinished = bool(buffer.strip())
            return
        line = cursor.get("line", 1) + (heading[0].count(b"\n") - 1 if heading else 0)
        end = searched = heading.end() if heading else 0
        while heading and end <= source.max_record_size:
            end = buffer.find(_RULE, searched)
            if end < 0:
                end = searched = max(searched, len(buffer) - len(_RULE))
                if fill(len(buffer) + 1):
                    continue
                if not buffer.endswith(_RULE[:-1]):
                    source.unfinished = True
                    return
                buffer.extend(b"\n")  # An editor dropped it, or it is yet to come
                continue
            after = end + len(_RULE)
            fill(after + _LONGEST_HEADING)
            if _ends_sample(bytes(buffer[after : after + _LONGEST_HEADING]), int(heading[3])):
                break
            searched = end + 1
        if heading is None or end > source.max_record_size:
            cursor["abandoned"] = True
            rejected = source.too_large() if heading else Rejected("not the heading of a MemGen sample")
            yield line, rejected.with_the_rest()
            return
        if heading[1]:
            cursor["step"], cursor["mode"] = int(heading[1]), heading[2].decode()
            cursor["block"] = cursor.get("block", 0) + 1
        body = bytes(buffer[heading.end() : end])
        cursor["sample"] = int(heading[3])
        consume(end + len(_RULE))
        yield line, body


def _parse(text: str, json_sample: Row, source: Source) -> Row | Rejected:
    cursor = source.cursor
    sample: Row = {"step": cursor.get("step"), "mode": cursor.get("mode"), "sample_index": cursor["sample"]}
    if text.startswith("Image path: "):
        sample["image_path"], _, text = text.removeprefix("Image path: ").partition("\nPrompt: ")
    else:
        text = text.removeprefix("Prompt: ")
    known = json_sample.get("completion")
    ending = f"\nCompletion: {known}" if isinstance(known, str) else None
    is_trigger = source.cursor.get("trainer") == "TriggerGRPOTrainer"
    fields = None if is_trigger or "sample_index" in json_sample else _labelled_fields(text, ending)
    fields = fields or _bare_fields(text, ending, is_trigger)
    if fields is None:
        return Rejected("not a MemGen sample (its Reward or Completion line is missing)")
    sample |= fields
    if known == sample["completion"]:
        return sample | json_sample
    if json_sample:
        source.note(f"{JSON_LOG_NAME} is out of step with {LOG_NAME}, so some rollouts have no token count")
    return sample


def _labelled_fields(text: str, ending: str | None) -> Row | None:
    """Parse a sample that has a prompt, a reward, answers, a stop reason and a completion, in that order.

    `ending` is the completion from the JSON log, which tells true labels from any that the model wrote.
    """
    reward = _REWARD.search(text)
    if reward is None:
        return None
    stop = None
    if ending and text.endswith(ending):
        stop = _STOP.match(text, max(reward.end(), text.rfind("\nStop reason: ", 0, len(text) - len(ending))))
    stop = stop or _STOP.search(text, reward.end())
    if stop is None:
        return None
    answers, fields = text[reward.end() : stop.start()], _rewards(reward)
    if verified := re.search(r"\nVerify: (True|False)\Z", answers):
        answers, fields["verify"] = answers[: verified.start()], verified[1] == "True"
    truth, has_solution, solution = answers.partition("\nSolution: ")
    if has_solution:
        fields["solution"] = solution
    fields["ground_truth"] = truth.removeprefix("\nGround truth: ") or None
    return fields | {"prompt": text[: reward.start()], "stop_reason": stop[1], "completion": text[stop.end() :]}


def _bare_fields(text: str, ending: str | None, is_trigger: bool) -> Row | None:
    """Parse a sample of MemGen's first version: a prompt, a completion and, unless `is_trigger`, a reward."""
    fields: Row = {"reward": None}
    if not is_trigger:
        reward = _LAST_REWARD.match(text, max(0, text.rfind("\n")))
        if reward is None:
            return None
        text, fields = text[: reward.start()], _rewards(reward)
    cut = len(text) - len(ending) if ending and text.endswith(ending) else text.find("\nCompletion: ")
    return None if cut < 0 else fields | {"prompt": text[:cut], "completion": text[cut + len("\nCompletion: ") :]}


def _rewards(line: re.Match[str]) -> dict[str, Any]:
    components = re.findall(rf"(?:^|, )([^\n:]+): ({_NUMBER})", line[2] or "")
    return {name: jsontext.strict_float(float(number)) for name, number in [*components, ("reward", line[1])]}


MEMGEN_TEXT_LOG = Container("a MemGen log", _is_log, _values, check_change=_check_change)
