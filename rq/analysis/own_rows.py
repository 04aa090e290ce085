"""`rq export dataset`: choose among the rows of the data set that a run was trained on."""

from collections.abc import Iterator

from rq.analysis.correctness import Correctness
from rq.core.errors import QueryError
from rq.core.report import Kind, Report
from rq.core.wording import plural, steps_in_words
from rq.query import columns
from rq.query.filters.ranges import parse_rates
from rq.query.selection import Selection
from rq.store import training_sets


def chosen_rows(selection: Selection, correct: str | None, solve_rate: str | None, unseen: bool) -> Report:
    """The file and the place of each row to export, in the order of the files."""
    db, report = selection.db, Report({"path": Kind.TEXT, "checksum": Kind.TEXT, "position": Kind.INTEGER})
    series = {step.series for step in selection.steps}
    drawn = training_sets.drawn_rows(db, [step.ref for step in selection.rows.run_steps if step.series in series])
    if series and not drawn:
        raise QueryError("no prompt here has a row of a data set. Join one first: rq ingest PATH --dataset FILE")
    wanted, doubtful = set(_passing(selection, correct, solve_rate, report)), 0
    files = {own.ref: own for own in training_sets.all_training_sets(db)}
    for training_set, position, row, may_be_drawn in training_sets.places_of_rows(db, _files_of(selection, drawn)):
        doubtful += may_be_drawn and row not in drawn
        if row in wanted or (unseen and not may_be_drawn and row not in drawn):
            report.append(report.row(files[training_set].path, files[training_set].checksum, position))
    if doubtful:
        report.note(f"Left out {plural(doubtful, 'row')} that can't be told from another row with the same prompt.")
    return report


def _files_of(selection: Selection, drawn: dict[int, int]) -> list[int]:
    """The runs' data sets, less any that only another split drew from, as validation does from its own."""
    db, runs = selection.db, {step.series.run for step in selection.steps}
    by_others = training_sets.drawn_rows(db, [step.ref for step in selection.rows.run_steps if step.series.run in runs])
    of_others = set(by_others.values()) - set(drawn.values())
    in_use = [ref for run, refs in training_sets.uses(db).items() if run in runs for ref in refs]
    return [ref for ref in dict.fromkeys([*in_use, *drawn.values()]) if ref not in of_others]


def _passing(selection: Selection, correct: str | None, solve_rate: str | None, report: Report) -> Iterator[int]:
    """Yield the refs of the rows that have a selected rollout, and a solve rate in the range."""
    wanted, is_right = None if solve_rate is None else parse_rates(solve_rate), "NULL"
    if wanted is not None:
        correctness = Correctness(selection, correct)
        if correctness.undefined_runs:
            raise correctness.needed_by("--solve-rate")
        is_right = correctness.is_right
        report.notes += [*correctness.notes(is_asked_about=True), *steps_of_rates(selection)]
    figures = [f"sum({is_right} IS TRUE)", f"count({is_right})", columns.ROLLOUTS]
    for row, solved, judged, rollouts in selection.aggregate([columns.TRAINING_ROW], figures):
        if row is None:
            report.note(f"The data set has no row, or several, for the prompts of {plural(rollouts, 'rollout')} here.")
        elif wanted is None or wanted.holds(solved / judged if judged else None):
            yield row


def steps_of_rates(selection: Selection) -> Iterator[str]:
    """Say which steps solve rates come from, since they change as a model learns."""
    if numbers := sorted(step.number for step in selection.occupied_steps if step.number is not None):
        advice = " --step chooses others, such as only the latest." if numbers[0] < numbers[-1] else ""
        yield f"The solve rates are from {steps_in_words(numbers[0], numbers[-1])}.{advice}"
