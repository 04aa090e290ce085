"""Data sets for the next run, with the columns that TRL's trainers take."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from rq.analysis.correctness import Correctness
from rq.analysis.own_rows import chosen_rows, steps_of_rates
from rq.analysis.row_order import in_order
from rq.conversation.own_messages import own_prompt
from rq.conversation.templates import UnclearMessagesError
from rq.core.errors import QueryError
from rq.core.report import Kind, Kinds, Report, Row
from rq.core.wording import listing, plural
from rq.query import columns
from rq.query.columns import CHARS, ENTRY, GROUP_ID, HAS_INPUT, OUTPUT_HASH, SCORE, WORDING
from rq.query.fields.field import RECORD_FIELDS
from rq.query.filters.ranges import parse_rates
from rq.query.listing import load_records
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.whole_rollouts import FIELDS_FOR_MESSAGES, TOOLS_KEYS, completion_of, load_rollouts, prompt_of, tools_of
from rq.store.conversations import measure_sql
from rq.store.groups import SOLVED_FROM

_WHY_NONE = {
    "sft": "no rollout here is right, and has its texts",
    "pairs": "no group here has scores that far apart",
    "prompts": "no prompt here has a text and such a rate",
    "dataset": "no row of the data set passes the filters",
}
_OWN, _OTHER = "(own)", "(other)"  # In a plan: the rollout that a row is made of, and the one that it is set against

_OPENS_OTHERWISE = "(opens otherwise)"


@dataclass(frozen=True)
class ExportRequest:
    kind: str
    fields: list[str]
    messages: bool
    correct: str | None
    per_prompt: int | None
    margin: float | None
    solve_rate: str | None
    unseen: bool = False

    def __post_init__(self) -> None:
        if self.kind not in _WHY_NONE:
            raise QueryError(f"export takes sft, pairs, prompts or dataset, not {self.kind}")
        for flag, value, kinds in (
            ("--per-prompt", self.per_prompt, ["sft"]),
            ("--margin", self.margin, ["pairs"]),
            ("--solve-rate", self.solve_rate, ["prompts", "dataset"]),
            ("--correct", self.correct, ["sft", "prompts", "dataset"]),
            ("--unseen", self.unseen or None, ["dataset"]),
            ("--messages", self.messages or None, ["sft", "pairs", "prompts"]),
            ("--fields", self.fields or None, ["sft", "pairs", "prompts"]),
        ):
            if value is not None and self.kind not in kinds:
                raise QueryError(f"{flag} is for export {listing(kinds)}")
        if self.per_prompt is not None and self.per_prompt < 1:
            raise QueryError(f"--per-prompt takes a number of rollouts, 1 or more, not {self.per_prompt}")
        if self.margin is not None and not self.margin >= 0:
            raise QueryError(f"--margin takes a difference of scores, 0 or more, not {self.margin}")


class DataSet:
    """The rows to export.

    Build it inside the selection's snapshot, which fixes its rollouts; texts are loaded later.
    """

    def __init__(self, selection: Selection, request: ExportRequest, order: Order) -> None:
        self._selection, self._request = _for_training(selection), request
        text = Kind.MESSAGES if request.messages else Kind.TEXT
        own: Kinds = {
            "sft": {"completion": text},
            "pairs": {"chosen": text, "rejected": text},
            "prompts": {"ground_truth": Kind.UNKNOWN, "solve_rate": Kind.SHARE, "rollouts": Kind.INTEGER},
        }[request.kind]
        own = {"prompt": Kind.MESSAGES if request.messages else Kind.PROMPT, **own}
        self._added = [selection.fields.field(name) for name in request.fields if name not in own]
        self.kinds = {**own, **{field.name: field.kind for field in self._added}}
        self.plan = Report({name: kind for name, kind in own.items() if name in ("solve_rate", "rollouts")})
        self.plan += {"sft": self._right_rollouts, "pairs": self._pairs, "prompts": self._prompts}[request.kind]()
        self._arrange(order)
        _explain(self.plan, request, selection, self._selection)
        # A file has one set of columns, so if any pair has two openings, all are whole conversations
        self._is_whole = any(row.get(_OPENS_OTHERWISE) for row in self.plan)
        if self._is_whole:
            del self.kinds["prompt"]
            self.plan.note(
                "Some pairs open differently, so chosen and rejected are whole conversations, with no prompt."
            )
        if request.messages and request.kind != "prompts" and "tools" not in self.kinds and self._has_tools():
            self.kinds["tools"] = Kind.TEXT
        self.exported = 0  # Rows so far

    def rows(self) -> Iterator[Row]:
        """Yield the planned rows, less any whose messages can't be recovered. Raises if that leaves none."""
        db = self._selection.db
        needed = [RECORD_FIELDS["id"], *FIELDS_FOR_MESSAGES] if self._request.messages or self._is_whole else []
        needed += [RECORD_FIELDS["ground_truth"]] if "ground_truth" in self.kinds else []
        rollouts = load_rollouts(db, (row[_OWN] for row in self.plan), [*needed, *self._added])
        others = load_rollouts(db, (row[_OTHER] for row in self.plan if _OTHER in row), needed)
        example = ""
        for planned, rollout in zip(self.plan, rollouts, strict=True):
            try:
                row = rollout | planned | self._texts(rollout, next(others) if _OTHER in planned else None)
            except UnclearMessagesError as error:
                example = example or f"{rollout['id']}: {error}"
                continue
            self.exported += 1
            yield {name: row[name] for name in self.kinds}
        if example and not self.exported:
            raise QueryError(
                f"can't recover the messages of {example}. Without --messages, rq exports the text as it is"
            )
        self._note_left_out(
            len(self.plan) - self.exported, "row", f"whose messages can't be recovered, such as {example}"
        )

    def as_report(self) -> Report:
        report = Report(self.kinds)
        report += self.rows()
        report.notes, report.left_out = self.plan.notes, self.plan.left_out
        return report

    def _texts(self, rollout: Row, rejected: Row | None) -> Row:
        as_messages = self._request.messages
        reply: Callable[[Row], object] = completion_of if as_messages else itemgetter("output")
        texts: Row = {"prompt": prompt_of(rollout) if as_messages else rollout["input"]}
        if as_messages and "tools" not in rollout:
            texts["tools"] = tools_of(rollout)
        if rejected and self._is_whole:
            whole = _all_messages if as_messages else _all_text
            return texts | {"chosen": whole(rollout), "rejected": whole(rejected)}
        if rejected:
            return texts | {"chosen": reply(rollout), "rejected": reply(rejected)}
        return texts | {"completion": reply(rollout)} if self._request.kind == "sft" else texts

    def _has_tools(self) -> bool:
        fields = [name for name in self._selection.fields.extra_names() if name.rpartition(".")[2] in TOOLS_KEYS]
        rollouts = load_records(self._selection.db, [row[_OWN] for row in self.plan], [RECORD_FIELDS["extra"]])
        return bool(fields) and any(map(tools_of, rollouts))

    @property
    def _output_key(self) -> str:
        """SQL for a value that rollouts share if they have the same output, in all their rows."""
        if not self._selection.has_episodes:
            return OUTPUT_HASH
        earlier = "SELECT group_concat(output_hash) FROM entries WHERE lead = e.ref"
        return f"ifnull(({earlier}) || ',' || {OUTPUT_HASH}, {OUTPUT_HASH})"

    def _arrange(self, order: Order) -> None:
        names = [name for name, _ in order.sort_keys() if name not in self.plan.kinds]
        if fields := [self._selection.rows.field(name, "--sort") for name in names]:
            keys = load_records(self._selection.db, [row[_OWN] for row in self.plan], fields)
            self.plan[:] = [row | own for row, own in zip(self.plan, keys, strict=True)]
            self.plan.kinds = {**self.plan.kinds, **{field.name: field.kind for field in fields}}
        in_order(self.plan, order)

    def _correctness(self) -> Correctness:
        correctness = Correctness(self._selection, self._request.correct)
        if correctness.undefined_runs:
            raise correctness.needed_by(f"export {self._request.kind}")
        for note in correctness.notes(is_asked_about=True):
            self.plan.note(note)
        return correctness

    def _note_left_out(self, count: int, noun: str, why: str) -> None:
        if count:
            self.plan.note(f"Left out {plural(count, noun)} {why}.")

    def _right_rollouts(self) -> Iterator[Row]:
        """Plan the rows of sft: each prompt's distinct right rollouts, the best and then the earliest first."""
        key, correctness = self._selection.prompt_key, self._correctness()
        values = [key, WORDING, self._output_key, ENTRY, f"{HAS_INPUT} AND {CHARS}", correctness.is_known_wrong]
        rows = self._selection.aggregate([], values, correctness.is_right, [key, f"{SCORE} DESC", ENTRY])
        textless = paid_but_wrong = 0
        for _, of_prompt in groupby(rows, lambda row: row[0]):
            distinct: dict[tuple[int, int | str], int] = {}
            for _, wording, output, ref, has_texts, is_wrong in of_prompt:
                if is_wrong:
                    paid_but_wrong += 1
                elif has_texts:
                    distinct.setdefault((wording, output), ref)
                else:
                    textless += 1
            yield from ({_OWN: ref} for ref in islice(distinct.values(), self._request.per_prompt))
        self._note_left_out(
            paid_but_wrong, "rollout", "with a full score that the run's own correctness field calls wrong"
        )
        self._note_left_out(textless, "right rollout", "without an input or an output")

    def _pairs(self) -> Iterator[Row]:
        usable = f"{GROUP_ID} NOTNULL AND {SCORE} NOTNULL AND {CHARS} NOTNULL AND {HAS_INPUT}"
        is_wrong = Correctness(self._selection, None).is_known_wrong
        counts = (measure_sql(self._selection.db, name) for name in ("turns", "tool_calls"))
        is_an_episode = "{} > 1 OR {} > 0".format(*counts)
        values = [columns.GROUP, WORDING, self._output_key, SCORE, ENTRY, is_wrong, is_an_episode]
        rows = self._selection.aggregate([], values, usable, [columns.GROUP, f"{SCORE} DESC", ENTRY])
        unpaired = 0
        for _, of_group in groupby(map(_Member._make, rows), lambda member: member.group):
            members = list(of_group)
            if self._are_apart(members[0], members[-1]):
                if pair := self._pair_in(members):
                    yield {_OWN: pair[0].ref, _OTHER: pair[1].ref, _OPENS_OTHERWISE: pair[0].wording != pair[1].wording}
                else:
                    unpaired += 1
        why = "whose better and worse rollouts have other inputs or the same text, or in which a wrong answer wins"
        self._note_left_out(unpaired, "mixed group", why)

    def _pair_in(self, members: list["_Member"]) -> tuple["_Member", "_Member"] | None:
        """The widest pair that has one input. Episodes may do without, since a simulated user opens each otherwise."""
        by_input: defaultdict[int, list[_Member]] = defaultdict(list)
        for member in members:
            by_input[member.wording].append(member)
        for sets in (by_input.values(), [members] if any(member.is_an_episode for member in members) else []):
            if pairs := [pair for alike in sets if (pair := _best_and_worst(alike)) and self._are_apart(*pair)]:
                return max(pairs, key=lambda pair: pair[0].score - pair[1].score)
        return None

    def _are_apart(self, better: "_Member", worse: "_Member") -> bool:
        """Whether two scores differ by the margin, allowing for the rounding of float32."""
        gap, margin = better.score - worse.score, self._request.margin or 0
        return not math.isclose(better.score, worse.score, rel_tol=1e-6) and gap >= margin * (1 - 1e-6)

    def _prompts(self) -> Iterator[Row]:
        wanted = None if self._request.solve_rate is None else parse_rates(self._request.solve_rate)
        is_right, key = self._correctness().is_right, self._selection.prompt_key
        self.plan.notes += steps_of_rates(self._selection)
        figures = [columns.FIRST_ENTRY, columns.ROLLOUTS, f"sum({is_right} IS TRUE)", f"count({is_right})"]
        for _, ref, rollouts, solved, judged in self._selection.aggregate([key], figures, HAS_INPUT, [key]):
            rate = solved / judged if judged else None
            if wanted is None or wanted.holds(rate):
                yield {_OWN: ref, "solve_rate": rate, "rollouts": rollouts}


class _Member(NamedTuple):
    group: int
    wording: int
    output: int | str
    score: float
    ref: int
    is_wrong: bool  # By the run's own correctness field
    is_an_episode: bool | None


def _best_and_worst(members: list[_Member]) -> tuple[_Member, _Member] | None:
    """The best rollout, and the worst that has another text. `members` come best first.

    A wrong answer is the best only among wrong ones, and never if it was paid in full: that would teach the hack.
    """
    eligible = [own for own in members if not own.is_wrong] or [own for own in members if own.score < SOLVED_FROM]
    others = [own for own in members if eligible and own.output != eligible[0].output]
    return (eligible[0], min(others, key=lambda own: own.score)) if others else None


def _all_messages(rollout: Row) -> object:
    return prompt_of(rollout) + completion_of(rollout)


def _all_text(rollout: Row) -> object:
    """Text that rq made of messages needs the role line between its two halves that a template would have had."""
    between = "\nassistant\n" if own_prompt(rollout["extra"], rollout["input"]) else ""
    return rollout["input"] + between + rollout["output"]


def plan_of_own_rows(selection: Selection, request: ExportRequest, order: Order) -> Report:
    """Choose the rows of `export dataset`."""
    if order.sort:
        raise QueryError("export dataset keeps the order of the data set, so it takes no --sort")
    for_training = _for_training(selection)
    plan = in_order(chosen_rows(for_training, request.correct, request.solve_rate, request.unseen), order)
    _explain(plan, request, selection, for_training)
    return plan


def _explain(plan: Report, request: ExportRequest, selection: Selection, for_training: Selection) -> None:
    if not plan and for_training.occupied_steps:
        plan.note(f"Nothing to export: {_WHY_NONE[request.kind]}.")
    if for_training is not selection and any(step.split == "val" for step in selection.occupied_steps):
        plan.note("Validation rollouts are left out. --split val exports those.")


def _for_training(selection: Selection) -> Selection:
    """Keep validation out of a data set, unless --split was given or the runs have nothing else."""
    if selection.filter.splits or not any(step.split == "train" for step in selection.rows.run_steps):
        return selection
    return selection.in_split("train")
