"""One rollout in full, as `rq show` and the viewer draw it."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, zip_longest

from rich.text import Text

from rq.api import LABELS, RECORD_KINDS, Filter
from rq.conversation.messages import as_turns
from rq.conversation.segments import Segment, calls_in, first_difference_of, is_an_exchange, shared_start
from rq.conversation.turns import last_user_turn
from rq.core import jsontext
from rq.core.report import Kind, Row
from rq.core.values import VERIFIER_OUTPUT, task_name
from rq.core.wording import number, plural, step_range
from rq.output.tables import cell, one_line
from rq.output.text import inert, with_pads_counted
from rq.output.transcript import Transcript, marked, rule, shown_segments, with_tags_styled
from rq.query.filters.ranges import Choice
from rq.query.text.highlight import Highlighter

_FACTS = ("score", "advantage", "chars", "tokens", "repetition", "stop_reason")
_LINKS = {"request_id": "request", "group_id": "group", "prompt_id": "prompt"}
_LONGEST_VALUE = 20_000
_LEAST_SHARED = 200  # Characters of a prompt that are worth leaving out
_QUESTION_LINES, _VERIFIER_LINES = 4, 15
_SHORT_VALUE = 60  # Characters
_ESCAPE_CODES = re.compile(r"\x1b\[[0-9;]*m")  # Of colours, which test runners print


def _nothing_is_wanted(text: str) -> bool:
    return False


@dataclass
class Detail:
    """The settings for drawing rollouts, with a method for each piece of the view."""

    width: int = 110
    id_length: int = 16
    marked_by: Filter = field(default_factory=Filter)  # What its text filters match is highlighted
    hidden: Collection[str] = ()  # Record keys and `extra` fields
    is_for_reading: bool = False  # Otherwise an output stays as it was written, for grep
    folds: bool = False  # Long results
    turns: Choice | None = None
    is_outline: bool = False
    is_wanted: Callable[[str], bool] = _nothing_is_wanted  # A text that must not be folded away
    has_turn_rules: bool = True
    has_folded: bool = False
    has_shortened: bool = False

    @cached_property
    def highlighter(self) -> Highlighter:
        return Highlighter(self.marked_by)

    @property
    def _is_partial(self) -> bool:
        return self.is_outline or self.turns is not None

    def lines(self, kind: str, records: list[Row]) -> Iterator[Text]:
        """All that `rq show` prints for a rollout, a request, a group, a prompt or a pair."""
        if kind in ("group", "prompt"):
            yield from self.several(kind, records)
        elif kind == "pair":
            yield from self.pair(records[0], records[-1])
        else:
            for record, before in zip(records, [None, *records], strict=False):
                yield from self.rollout(record, before)
        if self.has_shortened:
            yield Text("Any system prompt and long fields are left out. In a pipe, as to less, all is printed.", "dim")
        if self.has_folded:
            yield Text("Long results are folded. --turn N shows a turn whole, and --turn 1.. all of them.", "dim")

    def rollout(self, record: Row, before: Row | None = None) -> Iterator[Text]:
        """Draw one rollout. What its input shares with that of the rollout `before` is not printed again."""
        is_brief = self.folds and is_an_exchange(shown_segments(record))
        self.has_shortened |= is_brief and not self._is_partial
        yield from self.header(record, has_long_values=not is_brief)
        if not self._is_partial and "input" not in self.hidden:
            task = self.task(record) if is_brief else None
            yield from (self.rule("task"), task) if task else (self.rule("input"), self.input(record, before))
        if "output" not in self.hidden:
            yield self.rule("output")
            yield from (text for _, text in self.output(record))
        yield from self.verifier(record)

    def verifier(self, record: Row) -> Iterator[Text]:
        """The end of what the verifier printed, which says why a rollout got its score."""
        printed = record["extra"].get(VERIFIER_OUTPUT)
        if isinstance(printed, str) and printed.strip() and self.turns is None and VERIFIER_OUTPUT not in self.hidden:
            text = _ESCAPE_CODES.sub("", printed).rstrip()
            tail = "\n".join(text.splitlines()[-_VERIFIER_LINES:])[-_LONGEST_VALUE:]
            yield self.rule(
                VERIFIER_OUTPUT if tail.count("\n") >= text.count("\n") else f"the end of {VERIFIER_OUTPUT}"
            )
            yield Text(inert(tail))

    def several(self, kind: str, records: list[Row]) -> Iterator[Text]:
        """Draw the rollouts of a group or a prompt, giving the prompt once."""
        first = records[0]
        scores = [record["score"] for record in records if record["score"] is not None]
        mean = f" · mean score {number(sum(scores) / len(scores))}" if scores else ""
        yield Text(f"{kind} {first[f'{kind}_id']} · {len(records):,} rollouts{mean}", "bold")
        for (run, split, step), visit in groupby(records, lambda r: (r["run"], r["split"], r["step"])):
            shown = " ".join(cell(Kind.NUMBER, record["score"]).plain for record in visit)
            yield Text(inert(f"{run} · {split} · step {step_range(step, None)}   scores: {shown}"))
        yield from self._pairs({"ground_truth": first["ground_truth"]} if first["ground_truth"] is not None else {})
        if not self._is_partial:
            yield from (self.rule("input"), self.input(first))
        for record in records:
            step = f"step {record['step']} · " if kind == "prompt" and record["step"] is not None else ""
            facts = " · ".join(
                f"{key} {cell(RECORD_KINDS[key], record[key]).plain}"
                for key in ("score", "advantage")
                if record[key] is not None
            )
            yield self.rule(f"{record['id'][: self.id_length]} · {step}{facts or 'no score'}")
            yield from self.labels(record)
            if record["input"] != first["input"] and not self._is_partial:
                yield from (self.input(record, first), self.rule("output"))
            yield from (text for _, text in self.output(record))

    def pair(self, first: Row, second: Row) -> Iterator[Text]:
        yield from self.first_difference(first, second)
        for record, before in ((first, None), (second, first)):
            yield Text()
            yield from self.rollout(record, before)

    def first_difference(self, first: Row, second: Row) -> Iterator[Text]:
        """Say where two outputs first differ, and show each from just before that place."""
        both = [shown_segments(record) for record in (first, second)]
        inputs = "" if first["input"] == second["input"] else " Their inputs differ."
        if (parted := first_difference_of(*both)) is None:
            yield Text(f"The outputs are the same.{inputs}", "bold")
            return
        yield from self._first_other_call((first, second), both)
        shared, turn = parted
        where = f"after {plural(shared, 'character')}" if shared else "at the first character"
        in_turn = f"in turn {turn}, " if any(own and own[-1].turn > 1 for own in both) else ""
        yield Text(f"The outputs first part {in_turn}{where}.{inputs}", "bold")
        for record, segments in zip((first, second), both, strict=True):
            text = "".join(segment.text for segment in segments)
            before, after = text[max(0, shared - self.width // 4) : shared], text[shared:]
            rest = (one_line(after), "bold") if after else ("(ends)", "red")
            line = Text.assemble((record["id"][: self.id_length], "cyan"), "  ", (one_line(before), "dim"), rest)
            line.truncate(self.width, overflow="ellipsis")
            yield line

    def _first_other_call(self, records: tuple[Row, Row], both: list[list[Segment]]) -> Iterator[Text]:
        """Agents word things differently from the start. What they do differently matters more."""
        calls = [calls_in(segments) for segments in both]
        deeds = [[(call["tool"], call["arguments"]) for call in own] for own in calls]
        place = next((at for at, (a, b) in enumerate(zip_longest(*deeds)) if a != b), None)
        if place is None:
            yield from [Text("They make the same calls.", "bold")] if deeds[0] else ()
            return
        yield Text(f"The first call that differs is call {place + 1}.", "bold")
        for record, own in zip(records, calls, strict=True):
            line = Text.assemble((record["id"][: self.id_length], "cyan"), "  ")
            if place < len(own):
                call = own[place]
                line.append(one_line(f"turn {call['turn']}  {call['tool']} {jsontext.as_text(call['arguments'])}"))
            else:
                line.append("(no more calls)", "red")
            line.truncate(self.width, overflow="ellipsis")
            yield line

    def header(self, record: Row, is_brief: bool = False, has_long_values: bool = True) -> Iterator[Text]:
        step = "no step" if record["step"] is None else f"step {record['step']}"
        task = task_name(record["extra"])
        place = [record["run"], record["split"], step, *([f"task {task}"] if task else [])]
        yield Text.assemble((record["id"], "bold cyan"), (one_line(f"  {' · '.join(place)}"), "bold"))
        facts = [(key, key) for key in _FACTS if record[key] is not None or key == "score"]
        for pairs in (facts, [(key, label) for key, label in _LINKS.items() if record[key] is not None]):
            texts = [
                Text.assemble((f"{label} ", "dim"), cell(RECORD_KINDS[key], record[key], self.id_length))
                for key, label in pairs
                if key not in self.hidden
            ]
            yield from self._packed(texts)
        yield from self._labels_on_one_line(record) if is_brief else self.labels(record)
        if self._is_partial:
            return
        if "source" not in self.hidden:
            yield Text.assemble(("source ", "dim"), inert(record["source"]), (f" record {record['position']}", "dim"))
        if record["ground_truth"] is not None:
            yield from self._pairs({"ground_truth": record["ground_truth"]})
        extra = {key: value for key, value in record["extra"].items() if key != VERIFIER_OUTPUT}
        yield from self._pairs({key: value for key, value in extra.items() if has_long_values or _is_short(value)})

    def labels(self, record: Row) -> Iterator[Text]:
        for name, value, note, producer in record[LABELS]:
            line = Text.assemble(("label ", "dim"), (f"{inert(name)} ", "green"), self.value(value))
            line.append(inert(f" ({producer})"), "dim")
            yield Text.assemble(line, "  ", inert(with_pads_counted(note))) if note else line

    def _labels_on_one_line(self, record: Row) -> Iterator[Text]:
        """The values come first, so that only notes are likely to be cut off."""
        pairs = [
            Text.assemble((f"{one_line(name)} ", "green"), one_line(jsontext.as_text(value))[:40])
            for name, value, _, _ in record[LABELS]
        ]
        notes = [Text(one_line(note), "dim") for _, _, note, _ in record[LABELS] if note]
        line = Text.assemble(("labels ", "dim"), Text("  ").join([*pairs, *notes]))
        line.truncate(self.width, overflow="ellipsis")
        yield from [line] if pairs else ()

    def rule(self, title: str) -> Text:
        return rule(title, self.width)

    def input(self, record: Row, before: Row | None = None) -> Text:
        if not record["input"]:
            return _missing(record["input"])
        text = with_pads_counted(record["input"])
        whole = with_tags_styled(marked(text, self.highlighter.in_input(text)))
        earlier = with_pads_counted(before["input"] or "") if before else ""
        if text == earlier:
            return Text("(as above)", "dim")
        shared = shared_start(text, earlier).rfind("\n") + 1
        if shared < _LEAST_SHARED:
            return whole
        return Text.assemble((f"({plural(shared, 'character')} as above)\n", "dim"), whole[shared:])

    def task(self, record: Row) -> Text | None:
        """An episode's input without the system prompt before it. None if that has a match, or is short."""
        text = with_pads_counted(record["input"] or "")
        task = last_user_turn(text)
        is_whole = len(text) - len(task) < _LEAST_SHARED or self.highlighter.in_input(text) or self.is_wanted(text)
        return None if is_whole else with_tags_styled(Text(inert(task)))

    def question(self, record: Row) -> Text | None:
        """The user's question, to stand for a folded input. None if the input is short, or has a match to show."""
        text = with_pads_counted(record["input"] or "")
        room = _QUESTION_LINES * self.width
        is_short = len(text) <= room and text.count("\n") <= _QUESTION_LINES
        if is_short or self.highlighter.in_input(text) or self.is_wanted(text):
            return None
        question = " ".join(last_user_turn(text).split())
        return Text(inert(question if len(question) <= room else f"{question[: room - self.width // 2]}…"))

    def output(self, record: Row) -> list[tuple[int, Text]]:
        """Draw an output as pieces of text, each with the number of its turn."""
        if not record["output"]:
            return [(0, _missing(record["output"]))]
        transcript = Transcript(record, self.width, self.highlighter, self.is_wanted)
        is_laid_out = self.is_outline or (self.is_for_reading and transcript.is_an_exchange)
        if self.is_outline:
            blocks = list(transcript.outline())
        else:
            blocks = list(
                transcript.for_reading(self.folds, self.has_turn_rules) if is_laid_out else transcript.as_written()
            )
        self.has_folded |= transcript.has_folded
        if self.turns is not None:
            last = blocks[-1][0]
            blocks = [(turn, text) for turn, text in blocks if self.turns.holds(turn, last)]
            blocks = blocks or [(0, Text(f"(it has {plural(last, 'turn')})", "dim"))]
        return blocks if is_laid_out else [(blocks[0][0], Text().join(text for _, text in blocks))]

    def value(self, value: object) -> Text:
        """Draw a field's value. Token arrays, message lists and images are only summed up; --json has them whole."""
        if isinstance(value, list) and len(value) > 20 and not any(isinstance(item, dict) for item in value):
            return Text.assemble(
                inert(jsontext.dumps(value[:6])[:200].rstrip("]")), (f", … {len(value):,} values]", "dim")
            )
        if isinstance(value, list) and (turns := as_turns(value)):
            return Text(f"({plural(len(turns), 'message')})", "dim")
        text = with_pads_counted(jsontext.as_text(value))
        longest = _LONGEST_VALUE if isinstance(value, str) and " " in text[:1000] else 400
        rest = f"… ({len(text):,} characters)" if len(text) > longest else ""
        return Text.assemble(inert(text[:longest]), (rest, "dim"))

    def _pairs(self, values: Row) -> Iterator[Text]:
        shown = {key: value for key, value in values.items() if key not in self.hidden}
        return self._packed(
            [Text.assemble((f"{inert(key)} ", "dim"), self.value(value)) for key, value in shown.items()]
        )

    def _packed(self, pairs: list[Text]) -> Iterator[Text]:
        """Put as many short pairs on each line as fit."""
        line = Text()
        for pair in pairs:
            if line and (line.cell_len + 2 + pair.cell_len > self.width or "\n" in line.plain + pair.plain):
                yield line
                line = Text()
            line = Text("  ").join([line, pair]) if line else pair
        if line:
            yield line


def _is_short(value: object) -> bool:
    return value is not None and len(text := jsontext.as_text(value)) <= _SHORT_VALUE and "\n" not in text


def _missing(text: str | None) -> Text:
    return Text("(not in the dump)" if text is None else "(empty)", "dim")
