"""What is wrong with the dumps, each finding with a count and an example to open."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from statistics import median
from typing import NamedTuple

from rq.core.errors import listing, plural
from rq.core.report import Report
from rq.query.selection import Selection
from rq.query.steps import Step, all_steps
from rq.store.connection import Connection
from rq.store.record import in_refs
from rq.store.summaries.cache import step_fields, step_health
from rq.store.summaries.health import CONFLICTS, Health

_NEIGHBOURS = 3


class Finding(NamedTuple):
    kind: str
    total: int
    detail: str
    example: str


def check(selection: Selection) -> Report:
    db, report = selection.db, Report(["run", "split", "kind", "count", "detail", "example"])

    def add(run: str | None, split: str | None, findings: Iterator[Finding]) -> None:
        report.extend(dict(zip(report.columns, (run, split, *finding), strict=True)) for finding in findings)

    runs, splits = {step.run for step in selection.run_steps}, selection.filter.splits
    for run, split in db.execute("SELECT DISTINCT run, split FROM files ORDER BY 1, 2").fetchall():
        is_chosen = run in runs if selection.filter.runs else "~" not in run
        if is_chosen and (not splits or split in splits):
            add(run or None, split or None, _in_files(db, run, split))
    everything = all_steps(db)
    for (run, split), in_run in groupby(selection.occupied_steps, itemgetter(1, 2)):
        steps = {step: step_health(db, step.ref) for step in in_run}
        numbered = [step for step in steps if step.number is not None]
        add(run, split, _in_rollouts(db, steps))
        add(run, split, _missing_steps(db, selection, [s for s in everything if s[1:3] == (run, split)]))
        add(run, split, _small_steps(db, numbered, [steps[step].rollouts for step in numbered]))
        add(run, split, _rewritten_steps(db, list(steps), everything))
        add(run, split, _changing_fields(db, numbered))
    return report


def _any_id(db: Connection, step: Step, condition: str = "1") -> str:
    return str(db.value(f"SELECT id FROM entries WHERE step = ? AND {condition}", step.ref))


def _in_files(db: Connection, run: str, split: str) -> Iterator[Finding]:
    files = "files.run = ? AND files.split = ?"
    for ref, path, kind, count in db.execute(
        f"SELECT file, path, kind, count(*) FROM problems JOIN files ON files.ref = file WHERE {files} GROUP BY 1, 3",
        [run, split],
    ).fetchall():
        first = db.execute(
            "SELECT line, detail FROM problems WHERE file = ? AND kind = ? LIMIT 10", [ref, kind]
        ).fetchall()
        lines = ", ".join(str(line) for line, _ in first[1:]) + "..." * (count > len(first))
        also = f"; also at line{'s' * (count > 2)} {lines}" if count > 1 else ""
        cause = first[0][1] if kind == "rejected" else "bytes that aren't UTF-8, or a lone surrogate, became U+FFFD"
        yield Finding(
            kind if kind == "rejected" else "replaced_characters", count, cause + also, f"{path}:{first[0][0]}"
        )
    count, path = db.execute(
        f"SELECT count(*), min(path) FROM files WHERE {files} AND unfinished", [run, split]
    ).fetchone()
    if count:
        yield Finding(
            "unfinished", count, "the file ends mid-record: it is still being written, or its writer crashed", path
        )
    count, path = db.execute(
        f"SELECT sum(filler), min(path) FROM files WHERE {files} AND filler", [run, split]
    ).fetchone()
    if count:
        yield Finding("filler", count, "rows that only pad a batch were left out", path)


def _in_rollouts(db: Connection, steps: dict[Step, Health]) -> Iterator[Finding]:
    if unscored := {step: count for step, health in steps.items() if (count := health.rollouts - health.scores.n)}:
        example = _any_id(db, next(iter(unscored)), "score IS NULL AND lead IS NULL")
        yield Finding("unscored", sum(unscored.values()), "no score, or NaN; left out of the means", example)
    sizes: Counter[int] = Counter()
    for health in steps.values():
        for (size, _, _), count in health.groups.items():
            sizes[size] += count
    if len(sizes) > 1:
        usual = max(sizes, key=lambda size: (sizes[size], size))
        odd = f"SELECT id FROM groups WHERE step {in_refs(step.ref for step in steps)} AND NOT void AND rollouts != ?"
        detail = f"groups of {listing(map(str, sorted(sizes.keys() - {usual})), 6)} where most have {usual}"
        yield Finding("odd_group_size", sizes.total() - sizes[usual], detail, db.value(odd, usual))
    if conflicted := {step: health.conflicts for step, health in steps.items() if health.conflicts}:
        detail = "the same prompt and output got different scores in one step: the reward is noisy, or misaligned"
        yield Finding(
            "conflicting_scores", sum(conflicted.values()), detail, db.value(CONFLICTS, next(iter(conflicted)).ref)
        )


def _missing_steps(db: Connection, selection: Selection, steps: list[Step]) -> Iterator[Finding]:
    numbered = {step.number: step for step in steps if step.number is not None}
    gaps = [after - before for before, after in pairwise(numbered)]
    if len(gaps) > 1 and steps[0].split == "val" and gaps[-1] < min(gaps[:-1]):
        gaps.pop()  # The last validation comes when training ends
    if len(gaps) < 2:
        return
    usual = min(Counter(gaps).most_common(), key=lambda pair: (-pair[1], pair[0]))[0]
    if usual > 1 and 2 * gaps.count(usual) < len(gaps):
        return  # Irregular by design, as with asynchronous validation
    holes = [
        (range(before + usual, after, usual), numbered[before])
        for before, after in pairwise(numbered)
        if after - before > usual and (after - before) % usual == 0
    ]
    holes = [
        hole for hole in holes if all(any(map(c.holds, (hole[0][0], hole[0][-1]))) for c in selection.filter.steps)
    ]
    if holes:
        spans = [f"{hole[0]}" if len(hole) == 1 else f"{hole[0]}..{hole[-1]}" for hole, _ in holes]
        detail = f"no rollouts for step {listing(spans, 8)}"
        yield Finding("missing_steps", sum(len(hole) for hole, _ in holes), detail, _any_id(db, holes[0][1]))


def _small_steps(db: Connection, steps: list[Step], sizes: list[int]) -> Iterator[Finding]:
    small = []
    for at, size in enumerate(sizes):
        neighbours = sizes[max(0, at - _NEIGHBOURS) : at] + sizes[at + 1 : at + 1 + _NEIGHBOURS]
        if neighbours and size < median(neighbours) / 2:
            small.append((steps[at], size, median(neighbours)))
    if small:
        step, size, usual = small[0]
        detail = f"step {step.number} has {plural(size, 'rollout')} where its neighbours have {usual:,.0f}"
        others = f"; also step {listing((str(other.number) for other, _, _ in small[1:]), 8)}" * (len(small) > 1)
        yield Finding("small_step", len(small), detail + others, _any_id(db, step))


def _rewritten_steps(db: Connection, steps: list[Step], everything: list[Step]) -> Iterator[Finding]:
    run, split, numbers = steps[0].run, steps[0].split, {step.number for step in steps}
    earlier = [s for s in everything if s.run.startswith(f"{run}~") and s.split == split and s.number in numbers]
    if earlier:
        rewritten = list(dict.fromkeys(str(step.number) for step in earlier))
        detail = f"step {listing(rewritten, 8)} was written again; --run '{earlier[0].run}' has the earlier attempt"
        yield Finding("rewritten_steps", len(rewritten), detail, _any_id(db, earlier[0]))


def _changing_fields(db: Connection, steps: list[Step]) -> Iterator[Finding]:
    """A field that most rows of some steps have, and no row of others. One that is merely rare is no finding."""
    coverage: dict[tuple[str, ...], dict[Step, float]] = {}
    for step in steps:
        fields = step_fields(db, step.ref)
        for path, found in fields.by_path.items():
            coverage.setdefault(path, {})[step] = found.present / fields.rows
    changing = [path for path, seen in coverage.items() if len(seen) < len(steps) and median(seen.values()) >= 0.5]
    for path in changing:
        if path[:-1] not in changing:
            seen = coverage[path]
            step = next(after for before, after in pairwise(steps) if (before in seen) != (after in seen))
            verb = "appears" if step in seen else "vanishes"
            detail = f"{'.'.join(path)} {verb} at step {step.number}"
            yield Finding(f"field_{verb}", len(steps) - len(seen), detail, _any_id(db, step))
