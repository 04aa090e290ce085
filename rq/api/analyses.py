"""The methods of a Database that summarise rollouts."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Unpack

from rq.api.base import AnalysisKeywords, Base, Keywords, parsed
from rq.core.report import Report
from rq.core.values import comma_separated
from rq.query.filters.keywords import Regex, regex_text

if TYPE_CHECKING:
    from rq.analysis.compare import Comparison
    from rq.analysis.diagnosis.why import Findings
    from rq.analysis.step_report import StepReport
    from rq.analysis.trend import TrendReport
    from rq.store.summaries.slices import StepSummary


class Analyses(Base):
    def steps(
        self,
        *,
        bin: int | None = None,
        by: str | None = None,
        pass_at: int | str | Iterable[int | str] = (),
        pass_all: int | str | Iterable[int | str] = (),
        mean: str | Iterable[str] = (),
        correct: str | None = None,
        **keywords: Unpack[AnalysisKeywords],
    ) -> "StepReport[StepSummary]":
        """The run's health, a row per step."""
        from rq.analysis.steps import StepsRequest, parse_tries, steps

        tries = parse_tries(pass_at, "--pass-at"), parse_tries(pass_all, "--pass-all")
        return self._analyse(steps, StepsRequest(bin, by, *tries, comma_separated(mean), correct), keywords)

    def groups(self, *, uniform: bool = False, mixed: bool = False, **keywords: Unpack[AnalysisKeywords]) -> Report:
        """A row per group."""
        from rq.analysis.groups import GroupsRequest, groups

        return self._analyse(groups, GroupsRequest(uniform, mixed), keywords)

    def trend(
        self,
        text: str | None = None,
        *,
        match: str | None = None,
        bin: int | None = None,
        by: str | None = None,
        summary: bool = False,
        **keywords: Unpack[AnalysisKeywords],
    ) -> "TrendReport":
        """How often the text filters or `match` hold per step, and whether the reward favours that."""
        from rq.analysis.trend import TrendRequest, trend

        return self._analyse(trend, TrendRequest(match, bin, by, summary), keywords, text)

    def tally(
        self,
        field: str | None = None,
        *,
        extract: Regex | None = None,
        by: str | None = None,
        bins: int | None = None,
        **keywords: Unpack[AnalysisKeywords],
    ) -> Report:
        """The commonest values of a field or a regex capture, or a histogram."""
        from rq.analysis.tally import TallyRequest, tally

        return self._analyse(tally, TallyRequest(field, extract and regex_text(extract), by, bins), keywords)

    def tools(self, *, by: str | None = None, **keywords: Unpack[AnalysisKeywords]) -> Report:
        """A row per tool: its calls and errors, and whether the reward favours calling it."""
        from rq.analysis.tools import tools

        return self._analyse(tools, by, keywords)

    def diff(self, a: int | str, b: int | str, **keywords: Unpack[AnalysisKeywords]) -> Report:
        """The phrases that rose or fell most from steps `a` to steps `b`."""
        from rq.analysis.diff import DiffRequest, diff

        return self._analyse(diff, DiffRequest(str(a), str(b)), keywords)

    def compare(
        self,
        side_a: str | None = None,
        side_b: str | None = None,
        /,
        *,
        a: str | None = None,
        b: str | None = None,
        by: str | None = None,
        prompts: bool = False,
        **keywords: Unpack[AnalysisKeywords],
    ) -> "Comparison":
        """What differs between two sets of rollouts. A side is RUN, RUN@STEPS or @STEPS; `a` and `b` narrow them."""
        from rq.analysis.compare import CompareRequest, compare

        return self._analyse(compare, CompareRequest(side_a, side_b, a, b, by, prompts), keywords)

    def why(self, **keywords: Unpack[AnalysisKeywords]) -> "Findings":
        """What changed in each run, the likeliest cause first."""
        from rq.analysis.diagnosis.why import WhyRequest, why

        return self._analyse(why, WhyRequest(keywords.get("reward"), self._progress), keywords)

    def prompts(
        self,
        *,
        never_solved: bool = False,
        always_solved: bool = False,
        regressed: bool = False,
        improved: bool = False,
        correct: str | None = None,
        **keywords: Unpack[AnalysisKeywords],
    ) -> Report:
        """A row per prompt."""
        from rq.analysis.prompts import PromptsRequest, prompts

        return self._analyse(
            prompts, PromptsRequest(never_solved, always_solved, regressed, improved, correct), keywords
        )

    def check(self, **keywords: Unpack[Keywords]) -> Report:
        """What is wrong with the dumps."""
        from rq.analysis.diagnosis.check import check

        return self._answer(check, None, *parsed(keywords))

    def info(self, **keywords: Unpack[Keywords]) -> Report:
        """A row per run and split, with its fields."""
        from rq.analysis.info import info

        chosen, order = parsed(keywords)
        return self._answer(info, None, chosen._replace(with_earlier_attempts=True), order)
