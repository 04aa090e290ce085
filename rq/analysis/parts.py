"""A row for each part of some outputs: what `show --outline` and `show --turn` give a program."""

from rq.conversation.calls import MALFORMED, decoded_call, parse_call
from rq.conversation.parts import CALL, ERROR, MESSAGE, REASONING, RESULT, TEXT, unpacked
from rq.conversation.segments import segments_of
from rq.core.report import Kind, Report, Row
from rq.query.filters.ranges import Choice
from rq.store.conversations import PARTS

_KINDS = {"id": Kind.ID, "turn": Kind.INTEGER, "part": Kind.TEXT, "tool": Kind.TEXT, "text": Kind.TEXT}
_NAMES = {TEXT: "text", REASONING: "reasoning", CALL: "call", RESULT: "result", ERROR: "error", MESSAGE: "message"}
_IN_AN_OUTLINE = 200  # Characters


def parts(records: list[Row], turns: Choice | None, is_outline: bool) -> Report:
    report = Report(_KINDS)
    for record in records:
        output = (record["output"] or "").encode()
        segments = [own for own in segments_of(output, unpacked(record[PARTS])) if own.kind in _NAMES]
        names = {}
        for kind, text, turn, call in segments:
            if kind == CALL:
                parsed = parse_call(text.encode())
                names[call], text = parsed.name if parsed else MALFORMED, decoded_call(text.encode())
            if turns is None or turns.holds(turn, segments[-1].turn):
                shown = text.strip("\n")[: _IN_AN_OUTLINE if is_outline else None]
                report.append(report.row(record["id"], turn, _NAMES[kind], names.get(call), shown))
    if not report:
        report.note("There is no such turn." if turns else "There is no output.")
    return report
