"""A row for each part of some outputs, or each match in them: what `show --turn` and `find --matches` give."""

from collections.abc import Iterator

from rq.conversation.calls import MALFORMED, decoded_call, parse_call
from rq.conversation.parts import CALL, ERROR, MESSAGE, REASONING, RESULT, TEXT, unpacked
from rq.conversation.scopes import KINDS
from rq.conversation.segments import Segment, segments_of
from rq.core.mask import Span
from rq.core.report import Kind, Report, Row
from rq.query.filters.ranges import Choice
from rq.query.listing import MATCH_KINDS, Listing
from rq.query.text.highlight import Highlighter
from rq.store.conversations import PARTS

_KINDS = {"id": Kind.ID, "turn": Kind.INTEGER, "part": Kind.TEXT, "tool": Kind.TEXT, "text": Kind.TEXT}
_NAMES = {TEXT: "text", REASONING: "reasoning", CALL: "call", RESULT: "result", ERROR: "error", MESSAGE: "message"}
_IN_AN_OUTLINE, _AROUND_A_MATCH, _LONGEST_MATCH = 200, 50, 100  # Characters


def parts(records: list[Row], turns: Choice | None, is_outline: bool) -> Report:
    report = Report(_KINDS)
    for record in records:
        output = (record["output"] or "").encode()
        segments = [own for own in segments_of(output, unpacked(record[PARTS])) if own.kind in _NAMES]
        names = {}
        for kind, text, turn, call in segments:
            if kind == CALL:
                names[call], text = _tool_of(text), decoded_call(text.encode())
            if turns is None or turns.holds(turn, segments[-1].turn):
                shown = text.strip("\n")[: _IN_AN_OUTLINE if is_outline else None]
                report.append(report.row(record["id"], turn, _NAMES[kind], names.get(call), shown))
    if not report:
        report.note("There is no such turn." if turns else "There is no output.")
    return report


def matches(listing: Listing) -> Iterator[Row]:
    """Yield each match. A rollout whose match can't be placed, as when a mask hides it, gets a row with only its id."""
    highlighter = listing.highlighter()
    for record in listing.rows_with_parts():
        text = record.get("input") or ""
        found: list[tuple[object, ...]] = [
            (None, "input", None, _snippet(text, span)) for span in highlighter.in_input(text)
        ]
        found += _matches_in(segments_of((record["output"] or "").encode(), unpacked(record[PARTS])), highlighter)
        for own in found or [(None, None, None, None)]:
            yield dict(zip(MATCH_KINDS, (record["id"], *own), strict=True))


def _matches_in(segments: list[Segment], highlighter: Highlighter) -> Iterator[tuple[int, str, str | None, str]]:
    calls = {own.call: own.text for own in segments if own.kind == CALL}
    goes_on = False  # From the segment before, with a match that spans both
    for (kind, text, turn, call), spans in zip(segments, highlighter.in_output(segments), strict=True):
        begun, goes_on = goes_on, bool(spans) and spans[-1][1] == len(text) and highlighter.scope not in KINDS
        if begun and spans and spans[0][0] == 0 and not highlighter.spans(text[: spans[0][1]], 1):
            spans = spans[1:]
        elif kind == CALL and highlighter.decodes_calls and not spans:
            text = decoded_call(text.encode())
            spans = highlighter.spans(text)
        tool = _tool_of(calls[call]) if spans and call in calls else None
        yield from ((turn, _NAMES.get(kind, "markup"), tool, _snippet(text, span)) for span in spans)


def _tool_of(call: str) -> str:
    parsed = parse_call(call.encode())
    return parsed.name if parsed else MALFORMED


def _snippet(text: str, span: Span) -> str:
    start, end = max(0, span[0] - _AROUND_A_MATCH), min(span[1], span[0] + _LONGEST_MATCH) + _AROUND_A_MATCH
    return "…" * (start > 0) + text[start:end].strip("\n") + "…" * (end < len(text))
