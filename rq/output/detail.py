"""One rollout in full, as `rq show` and the viewer draw it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from rich.cells import cell_len
from rich.text import Text

from rq.conversation.chat import as_turns
from rq.conversation.turns import ROLES
from rq.core import jsontext
from rq.core.errors import plural
from rq.core.report import Kind, Row
from rq.core.wording import number, step_range
from rq.output.tables import MATCH_STYLE, cell
from rq.output.text import for_display, inert, masked
from rq.query.text.highlight import Highlighter
from rq.store.record import RECORD_KINDS

_STYLES = (
    (re.compile(r"<tool_call>.*?(?:</tool_call>|\Z)", re.DOTALL), "cyan"),
    (re.compile(r"<tool_response>.*?(?:</tool_response>|\Z)", re.DOTALL), "yellow"),
    (re.compile(r"</?(?:think|answer)>|<[|｜][^<>\s]{1,30}[|｜]>(?:×\d+)?"), "blue"),
    (re.compile(rf"(?:^|(?<=<\|im_start\|>))(?:{ROLES})$", re.MULTILINE), "bold magenta"),
)
_FACTS = ("score", "advantage", "chars", "tokens", "repetition", "stop_reason")
_LINKS = {"request_id": "request", "group_id": "group", "prompt_id": "prompt"}
_LONGEST_VALUE = 20_000


@dataclass
class Detail:
    width: int
    id_length: int = 16
    mask: str | None = None
    highlighter: Highlighter | None = None
    hidden: Collection[str] = ()  # Record keys and `extra` fields

    def rollout(self, record: Row) -> Iterator[Text]:
        yield from self.header(record)
        yield from self.section(record, "input")
        yield from self.section(record, "output")

    def several(self, kind: str, records: list[Row]) -> Iterator[Text]:
        """A group's or a prompt's rollouts, with the prompt given once."""
        first = records[0]
        scores = [record["score"] for record in records if record["score"] is not None]
        mean = f" · mean score {number(sum(scores) / len(scores))}" if scores else ""
        yield Text(f"{kind} {first[f'{kind}_id']} · {len(records):,} rollouts{mean}", "bold")
        for (run, split, step), visit in groupby(records, lambda r: (r["run"], r["split"], r["step"])):
            shown = " ".join(cell(Kind.NUMBER, record["score"]).plain for record in visit)
            yield Text(inert(f"{run} · {split} · step {step_range(step, None)}   scores: {shown}"))
        yield from self._pairs({"ground_truth": first["ground_truth"]} if first["ground_truth"] is not None else {})
        yield from self.section(first, "input")
        for record in records:
            step = f"step {record['step']} · " if kind == "prompt" and record["step"] is not None else ""
            facts = " · ".join(
                f"{key} {cell(RECORD_KINDS[key], record[key]).plain}"
                for key in ("score", "advantage")
                if record[key] is not None
            )
            yield self.rule(f"{record['id'][: self.id_length]} · {step}{facts or 'no score'}")
            if record["input"] != first["input"]:
                yield self.body(record, "input")
                yield self.rule("output")
            yield self.body(record, "output")

    def header(self, record: Row) -> Iterator[Text]:
        step = "no step" if record["step"] is None else f"step {record['step']}"
        yield Text.assemble(
            (record["id"], "bold cyan"), (inert(f"  {record['run']} · {record['split']} · {step}"), "bold")
        )
        facts = [(key, key) for key in _FACTS if record[key] is not None or key == "score"]
        for pairs in (facts, [(key, label) for key, label in _LINKS.items() if record[key] is not None]):
            texts = [
                Text.assemble((f"{label} ", "dim"), cell(RECORD_KINDS[key], record[key], self.id_length))
                for key, label in pairs
                if key not in self.hidden
            ]
            yield from self._packed(texts)
        if "source" not in self.hidden:
            yield Text.assemble(("source ", "dim"), inert(record["source"]), (f" record {record['position']}", "dim"))
        if record["ground_truth"] is not None:
            yield from self._pairs({"ground_truth": record["ground_truth"]})
        yield from self._pairs(record["extra"])

    def section(self, record: Row, side: str) -> Iterator[Text]:
        if side not in self.hidden:
            yield self.rule(side)
            yield self.body(record, side)

    def rule(self, title: str) -> Text:
        return Text.assemble(
            ("── ", "dim"), (title, "bold"), (" " + "─" * max(2, self.width - cell_len(title) - 4), "dim")
        )

    def body(self, record: Row, side: str) -> Text:
        if not record[side]:
            return Text("(not in the dump)" if record[side] is None else "(empty)", "dim")
        shown = for_display(record[side], self.mask)
        text = Text(inert(shown))
        for pattern, style in _STYLES:
            for found in pattern.finditer(shown):
                text.stylize(style, *found.span())
        for span in self.highlighter.spans(shown, side) if self.highlighter else ():
            text.stylize(MATCH_STYLE, *span)
        return text

    def value(self, value: object) -> Text:
        """Token arrays, message lists and images are summed up; --json has them whole."""
        if isinstance(value, list) and len(value) > 20 and not any(isinstance(item, dict) for item in value):
            return Text.assemble(
                inert(jsontext.dumps(value[:6])[:200].rstrip("]")), (f", … {len(value):,} values]", "dim")
            )
        if isinstance(value, list) and (turns := as_turns(value)):
            return Text(f"({plural(len(turns), 'message')})", "dim")
        text = jsontext.as_text(masked(value, self.mask))
        longest = _LONGEST_VALUE if isinstance(value, str) and " " in text[:1000] else 400
        rest = f"… ({len(text):,} characters)" if len(text) > longest else ""
        return Text.assemble(inert(text[:longest]), (rest, "dim"))

    def _pairs(self, values: Row) -> Iterator[Text]:
        shown = {key: value for key, value in values.items() if key not in self.hidden}
        return self._packed(
            [Text.assemble((f"{inert(key)} ", "dim"), self.value(value)) for key, value in shown.items()]
        )

    def _packed(self, pairs: list[Text]) -> Iterator[Text]:
        """Short pairs share a line."""
        line = Text()
        for pair in pairs:
            if line and (line.cell_len + 2 + pair.cell_len > self.width or "\n" in line.plain + pair.plain):
                yield line
                line = Text()
            line = Text("  ").join([line, pair]) if line else pair
        if line:
            yield line
