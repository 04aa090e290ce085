"""Find the row of a data set that a dumped prompt was made from, by the text of its last user message.

A template puts the same text before and after every question. That is learned from a few prompts by plain search, and
after that each prompt costs a few look-ups, however many rows there are.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from rq.conversation.turns import last_user_turn

_EDGE = "\0"  # Stands for the start and the end of a text
_MEDIA = re.compile(r"<(?:image|video|audio)>|<\|(?:vision_start|vision_end|image_pad|video_pad)\|>|\[image\]|\0")
_CHARS_BEFORE, _CHARS_AFTER = 6, 12
_MOST_PLACES = 20  # Of one delimiter in one prompt
_MOST_COMPARED = 200  # Rows with the same question, whose other messages are looked for


class Messages(NamedTuple):
    """A row's prompt, normalised."""

    question: str
    earlier: Sequence[str]  # The user's other messages
    others: Sequence[str]  # Those of the system and the model, which a trainer or a template may change

    @classmethod
    def of(cls, messages: list[tuple[str, str]]) -> "Messages":
        *earlier, question = [text for role, text in messages if role == "user"] or [""]
        others = [normalised(text) for role, text in messages if role != "user"]
        whole = [normalised(question)] if last_user_turn(question) != question.strip() else []  # It is templated
        return cls(normalised(last_user_turn(question)), list(map(normalised, earlier)), others + whole)


class TrainingRow(NamedTuple):
    ref: int
    ground_truth: str | None
    messages: Messages
    has_media: bool

    def may_have(self, truth: str | None) -> bool:
        """The same words with another image are another question, which only its ground truth can show."""
        return not (self.has_media and truth and self.ground_truth) or _plain(truth) == _plain(self.ground_truth)


class Delimiters(NamedTuple):
    """What stands just before a question in a prompt, and just after it."""

    before: str
    after: str


_WHOLE_TURN = Delimiters(_EDGE, _EDGE)


def normalised(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _MEDIA.sub(" ", text)).split())


def _last_turn(prompt: str) -> str:
    return f"{_EDGE}{normalised(last_user_turn(prompt))}{_EDGE}"


class RowMatcher:
    def __init__(self, rows: Iterable[TrainingRow]) -> None:
        self._by_question: defaultdict[str, list[TrainingRow]] = defaultdict(list)
        self._by_truth: defaultdict[tuple[str, str | None], list[TrainingRow]] = defaultdict(list)
        for row in rows:
            if question := row.messages.question:
                self._by_question[question].append(row)
                self._by_truth[question, _plain(row.ground_truth)].append(row)
        self._lengths = set(map(len, self._by_question))

    def delimiters_in(self, prompts: list[str]) -> list[Delimiters]:
        """Learn from a sample of prompts where their questions are.

        One question may lie within another. So delimiters count only if they hold for several questions, and not if
        they merely cut into what better ones enclose.
        """
        questions: defaultdict[Delimiters, set[str]] = defaultdict(set)
        for turn in map(_last_turn, prompts):
            for question in self._questions_within(turn):
                before, _, after = turn.rpartition(question)
                questions[Delimiters(before[-_CHARS_BEFORE:], after[:_CHARS_AFTER])].add(question)
        learned = [_WHOLE_TURN] if _WHOLE_TURN in questions else []
        for own in sorted(questions, key=lambda own: -sum(map(len, questions[own]))):
            is_common = len(questions[own]) >= max(2, len(prompts) // 10) or _is_markup(own)
            if is_common and not any(own.before == other.before or own.after == other.after for other in learned):
                learned.append(own)
        return learned

    def _questions_within(self, turn: str) -> list[str]:
        """The longest few, since those may be examples that every prompt has."""
        if turn[1:-1] in self._by_question:
            return [turn[1:-1]]
        found = sorted((question for question in self._by_question if question in turn), key=len, reverse=True)[:10]
        return [own for place, own in enumerate(found) if not any(own in longer for longer in found[:place])]

    def rows_for(self, prompt: str, truth: str | None, delimiters: list[Delimiters]) -> list[TrainingRow]:
        """The rows that fit a prompt best. Its other messages break a tie, and then its ground truth."""
        question = max(self._questions_between(_last_turn(prompt), delimiters), key=len, default="")
        rows = self._by_question.get(question, [])
        with_truth = self._by_truth.get((question, _plain(truth)), []) if truth else []
        if len(rows) > _MOST_COMPARED:
            rows = with_truth or rows
        if len(rows) > _MOST_COMPARED or (len(rows) == 1 and not rows[0].messages.earlier):
            return rows
        rows = _with_most_messages_in(normalised(prompt), rows) if rows else rows
        return [row for row in rows if truth and _plain(row.ground_truth) == _plain(truth)] or rows

    def _questions_between(self, turn: str, delimiters: list[Delimiters]) -> Iterator[str]:
        for before, after in {_WHOLE_TURN, *delimiters}:
            starts = [place + len(before) for place in islice(_places(before, turn), _MOST_PLACES)]
            for start, end in product(starts, islice(_places(after, turn), _MOST_PLACES)):
                if end - start in self._lengths and turn[start:end] in self._by_question:
                    yield turn[start:end]


def _is_markup(delimiters: Delimiters) -> bool:
    """Whether these are plainly a template's own, so that one prompt is proof enough."""
    opens = re.search(r"(?i)(?:\0|user:?|model|[>\]]) ?$", delimiters.before)
    return bool(opens and re.match(r"(?i) ?(?:\0|assistant|model|<\||<end_|\[/INST)", delimiters.after))


def _with_most_messages_in(prompt: str, rows: list[TrainingRow]) -> list[TrainingRow]:
    def fit(row: TrainingRow) -> int:
        _, earlier, others = row.messages
        return sum(len(text) if text in prompt else -1 for text in (*earlier, *others))

    fits = [(fit(row), row) for row in rows if all(text in prompt for text in row.messages.earlier)]
    best = max((own for own, _ in fits), default=0)
    return [row for own, row in fits if own == best]


def _places(text: str, within: str) -> Iterator[int]:
    """Where a text occurs, the last place first."""
    place = within.rfind(text)
    while place >= 0:
        yield place
        place = within.rfind(text, 0, place + len(text) - 1)


def _plain(truth: str | None) -> str | None:
    """Let the JSON of 4 equal that of "4"."""
    return truth and truth.strip('"')
