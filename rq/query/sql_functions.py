"""The functions that rq adds to SQL."""

from collections.abc import Callable
from contextlib import closing
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from rq.core import jsontext
from rq.core.token_lists import summary_of
from rq.core.values import LARGEST_NUMBER, as_number
from rq.store.connection import Connection

if TYPE_CHECKING:
    from rq.query.text.matching import GuardedMatching

Result = TypeVar("Result")


def add_functions(db: Connection) -> None:
    @cache
    def matching() -> "GuardedMatching":
        from rq.query.text.matching import GuardedMatching

        return db.cleanup.enter_context(closing(GuardedMatching()))

    def guarded(use: Callable[[str, bytes], Result], pattern: object, text: object) -> Result | None:
        if pattern is None or text is None:
            return None
        try:
            subject = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
            return use(str(pattern), subject.encode())
        except Exception as error:
            db.function_error = error  # SQLite would say only that a function raised
            raise

    def regexp(pattern: object, text: object) -> bool | None:
        return guarded(matching().matches, pattern, text)

    def regexp_extract(text: object, pattern: object) -> str | None:
        return guarded(matching().first_capture, pattern, text)

    def masked(value: object) -> Any:
        try:
            return db.mask.value(value)
        except Exception as error:
            db.function_error = error
            raise

    db.create_function("rq_mask", 1, masked, deterministic=True)
    db.create_function("regexp", 2, regexp, deterministic=True)
    db.create_function("regexp_extract", 2, regexp_extract, deterministic=True)
    db.create_function("number", 1, _number_or_truth, deterministic=True)
    db.create_function("plain_answer", 1, _plain_answer, deterministic=True)
    db.create_function("rq_answer_matches", 2, _answer_matches, deterministic=True)
    db.create_function("rq_list_summary", 3, _list_summary, deterministic=True)
    db.create_function("rq_member", 2, _member, deterministic=True)
    db.create_function("rq_bounded_number", 1, _bounded_number, deterministic=True)


def _number(value: object) -> float | None:
    """Reads "0.5" and "True" as numbers, and anything else as NULL."""
    number = as_number(value)
    if number is not None and 2**53 <= abs(number) < 2**63 and str(value).strip().lstrip("-").isdigit():
        return int(str(value))  # A float would round it
    return number


def _number_or_truth(value: object) -> float | None:
    """Also reads "yes" and "no", so that a dump's text can be compared with a label."""
    return {"yes": 1, "no": 0}.get(value.lower(), _number(value)) if isinstance(value, str) else _number(value)


def _bounded_number(value: object) -> float | None:
    number = _number(value)
    return None if number is None or abs(number) > LARGEST_NUMBER else number


def _member(document: str, keys: str) -> str:
    return jsontext.dumps([jsontext.member(jsontext.loads(document), jsontext.loads(keys))])


@lru_cache(maxsize=1 << 14)
def _plain_answer(answer: object) -> str | None:
    from rq.conversation.answer_matching import plain_answer  # Compiling its patterns would slow every look-up

    return plain_answer(str(answer)) if isinstance(answer, str | int | float) else None


@lru_cache(maxsize=1 << 14)
def _answer_matches(answer: str | None, truth: str | None) -> int | None:
    from rq.conversation.answer_matching import answer_matches

    return answer_matches(answer, truth)


def _list_summary(how: str, values: str | None, mask: str | None) -> float | None:
    """Both lists come as the first item of a JSON array."""
    return summary_of(how, *(own and jsontext.loads(own)[0] for own in (values, mask)))
