"""Detect a reward that pays for the wrong thing or never pays, without knowing which answers are right."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, from_to
from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.measures import listed_name
from rq.analysis.diagnosis.run_data import ANSWER_MATCHES, LEAST_Z, RunData, above_the_median
from rq.analysis.diagnosis.shares import Share, share_finding
from rq.analysis.diagnosis.verdicts import Verdicts
from rq.analysis.inference.arrays import Floats, Mask, mean_of, spread
from rq.analysis.inference.shifts import LEAST_GROUPS, Shift
from rq.analysis.reward_parts import is_a_penalty, is_a_reward_part, is_about_format
from rq.analysis.uplift import more_or_less
from rq.core.stats import Moments
from rq.query.fields.sql_tokens import spelled_name

_PAYS_FROM, _PENALISES_FROM = 0.05, 0.25  # Standard deviations of the score. A mild length penalty is mostly meant
_LEAST_GAIN, _MOST_FOLLOWED = 0.25, 0.2  # The first is in standard deviations of the score
_NEVER_PAID_FROM, _PAID_ELSEWHERE_FROM = 0.995, 0.2


def paid_for_nothing(run: RunData) -> Iterator[Finding]:
    """Detect the top score for an empty output. If all outputs are empty, it is the dump that lacks them."""
    chars, scores = run.frame.numbers.get("chars"), run.frame.scores
    if chars is None or not (chars > 0).any() or not run.score_spread:
        return
    low, top = float(np.nanmin(scores)), float(np.nanquantile(scores, 0.98, method="higher"))
    line = float(f"{0.1 * low + 0.9 * top:.3g}")
    is_paid = (chars == 0) & (scores > line)
    if low < line < top and is_paid.sum() >= max(2, (chars == 0).sum() / 10):
        shown_by = "trend", "--match", f"chars = 0 and score > {line:g}"
        share = Share("rollouts", "have no output, and yet get the full reward", is_paid, run.everyone, shown_by)
        rises = (shift for shift in run.shifts(is_paid) if shift.size > 0)
        finding = share_finding(run, share, next(rises, None), "reward", "empty", Topic.DEGENERATE_OUTPUT)
        finding.rank = Rank.TAUGHT
        yield finding


def never_paid(run: RunData) -> Iterator[Finding]:
    """Detect a kind of prompt that always gets the lowest score, as when the grader of one data set is dead."""
    if not run.score_spread:
        return
    scores = run.frame.scores
    lowest, is_scored = float(np.nanquantile(scores, 0.01, method="lower")), ~np.isnan(scores)
    shown_by = "trend", "--match", f"score <= {lowest:.15g}"
    share = Share("rollouts", f"get the lowest score, {figure(lowest)}", scores <= lowest, is_scored, shown_by)
    for own in run.slices:
        elsewhere, prompts = 1 - share.within(~own.inside), run.prompts_among(own.inside & is_scored)
        is_sure = prompts >= LEAST_GROUPS and prompts * elsewhere >= 8 and (is_scored & ~own.inside).any()
        if is_sure and share.within(own.inside) >= _NEVER_PAID_FROM and elsewhere >= _PAID_ELSEWHERE_FROM:
            finding = share_finding(run, share, None, "reward", "score", Topic.OTHER, own)
            finding.explanation = "Their grader may be failing, or they may be too hard to teach anything."
            finding.said_better_by = (Topic.GRADING,)
            yield finding


def constant_parts(run: RunData) -> Iterator[Finding]:
    """Detect a part of the reward that never varies. A penalty that is never due, or a format always kept, is sound."""
    for name, values in run.frame.numbers.items():
        has_value = ~np.isnan(values)
        if not is_a_reward_part(name) or is_a_penalty(name) or np.nanmin(values) != np.nanmax(values):
            continue
        value = float(np.nanmin(values))
        is_a_copy = not run.score_spread and value == mean_of(run.frame.scores)
        if run.prompts_among(has_value) >= LEAST_GROUPS and not is_a_copy:
            yield Finding(
                "reward",
                name,
                f"The reward part {name} is {value:g} in all {has_value.sum():,} rollouts, so it teaches nothing.",
                run.frame.id_at(np.argmax(has_value)),
                run.command("tally", spelled_name(name)),
                Rank.NOTE if value > 0 and is_about_format(name) else Rank.CAUSE,
                topic=Topic.CONSTANT_PART,
                after=value,
                explanation=_opened_by_the_prompt(run) if is_about_format(name) else "",
            )


def _opened_by_the_prompt(run: RunData) -> str:
    """The usual cause of a format reward that is never paid."""
    prompts = run.prompt_phrases.texts
    if 2 * sum(prompt.rstrip().endswith("<think>") for prompt in prompts) > len(prompts):
        return "The prompts end in <think>, so the outputs lack that tag."
    return ""


def score_outruns_correctness(run: RunData) -> Iterator[Finding]:
    """Detect a score that climbs while the share of right answers, or a part of the reward, stays where it was."""
    if len(run.numbers) < 2 or not run.score_spread:
        return
    is_compared = run.first_fifth | run.last_fifth
    sides = run.frame.sides(run.last_fifth).where(is_compared)
    score = sides.difference(run.frame.scores[is_compared])
    gain = (score.size or 0) / run.score_spread
    if gain < _LEAST_GAIN or score.z < LEAST_Z:
        return
    for name, words, values in _parts_that_should_follow(run):
        part, scale = sides.difference(values[is_compared]), spread(values)
        if not scale or part.a is None or part.b is None or score.a is None or score.b is None:
            continue
        had_room = np.nanmax(values) - part.a >= 0.5 * scale
        could_have_followed = (part.b - part.a + 2 * (part.se or scale)) / scale >= 0.6 * gain
        if had_room and not could_have_followed and (part.b - part.a) / scale <= _MOST_FOLLOWED * gain:
            lines = [run.line("score", run.frame.scores), run.line(name, values)]
            yield Finding(
                "reward",
                name,
                f"From the first fifth of the steps to the last, the score {from_to(score.a, score.b, figure)},"
                f" while {words} {from_to(part.a, part.b, figure)}. The gain comes from something else.",
                run.frame.id_at(run.frame.typical_place(run.frame.scores, run.last_fifth & (values <= part.b), True)),
                run.command("steps", "--mean", listed_name(name), "--bin", str(_a_fifth(run))),
                Rank.REWARD,
                score.z,
                said_better_by=(Topic.GRADING,),
                may_be_learned=True,
                before=part.a,
                after=part.b,
                chart=run.chart("mean", lines, None, is_share=False),
            )
            return


def _a_fifth(run: RunData) -> int:
    return run.numbers[max(1, len(run.numbers) // 5)] - run.numbers[0]


def _parts_that_should_follow(run: RunData) -> Iterator[tuple[str, str, Floats]]:
    names = [
        name
        for name in run.frame.numbers
        if is_a_reward_part(name) and not (is_a_penalty(name) or is_about_format(name))
    ]
    yield from ((name, name, run.frame.numbers[name]) for name in names)
    if (verdicts := run.by_truth) and (verdicts.right | verdicts.wrong).mean() > 0.5:
        yield "answer_matches", "the share of answers that match the ground truth", run.own_numbers[ANSWER_MATCHES]


def paid_length(run: RunData) -> Iterator[Finding]:
    """Compare the longer half of a group with the shorter, among its right answers or among its wrong ones."""
    verdicts = run.by_field or run.by_truth
    if "chars" not in run.frame.numbers or verdicts is None:
        return
    is_long = run.above_group_median("chars")
    found = [_paid_length(run, verdicts, is_long, is_right) for is_right in (True, False)]
    if any(found):
        yield max(filter(None, found), key=lambda finding: finding.strength)


def _paid_length(run: RunData, verdicts: Verdicts, is_long: Mask, is_right: bool) -> Finding | None:
    among = verdicts.right if is_right else verdicts.wrong
    gaps, members = run.gaps(is_long, among)
    by_rollout = np.full(len(is_long), np.nan)
    by_rollout[members] = gaps
    least = _PAYS_FROM * run.score_spread
    shift = next((shift for shift in run.shifts(by_rollout) if _begins(run, by_rollout, shift, least)), None)
    uplift = Moments.of(gaps.tolist())
    size, error = uplift.mean or 0, uplift.standard_error or 0
    # If only a few groups have the gap, it comes from something that their long rollouts have
    is_clear = uplift.n >= LEAST_GROUPS and abs(size) > LEAST_Z * error and np.quantile(gaps / size, 0.3) > 0
    if not (shift or (is_clear and (size >= least or -size >= _PENALISES_FROM * run.score_spread))):
        return None
    sign, whom = np.sign(shift.size if shift else size), f"{'right' if is_right else 'wrong'} answers"
    clearest = run.frame.units == run.frame.units[members[np.argmax(sign * gaps)]]
    condition = verdicts.is_right if is_right else verdicts.is_wrong
    finding = Finding(
        "reward",
        "chars",
        f"The reward depends on length: among a group's {whom}, the longer score {more_or_less(size, figure)} than the"
        f" shorter ({uplift.n:,} groups).",
        run.frame.id_at(np.argmax(is_long & among & clearest)),
        run.command(
            "trend", "--match", above_the_median("chars"), "--where", condition, *([] if shift else ["--summary"])
        ),
        Rank.CAUSE if sign > 0 else Rank.REWARD,
        abs(shift.z) if shift else abs(size) / max(error, abs(size) / 1000),
        Topic.PAID_LENGTH,
        uplift=size,
        chart=run.chart("what the longer score more", [run.line("", by_rollout)], shift, is_share=False),
    )
    if shift:
        change = run.summarise(by_rollout, shift)
        subject = f"what a group's longer {whom} score over its shorter ones"
        finding = finding.with_change(change, change.sentence(subject, figure))
    return finding


def _begins(run: RunData, gaps: Floats, shift: Shift, least: float) -> bool:
    change = run.summarise(gaps, shift)
    return abs(change.after) >= max(2 * least, 2 * abs(change.before))
