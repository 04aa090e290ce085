"""Ask Math-Verify about the answers that plain rules could not compare with their ground truth.

It takes tens of milliseconds for each, so it runs beside the word index, and leaves the rest to the next ingest.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from rq.conversation.answer_matching import DIFFERS, MATCHES, accepted_answers
from rq.conversation.latex import without_markup
from rq.store.answers import decide_answers, undecided_answers
from rq.store.session import WriteSession
from rq.workers.process import Worker, WorkerDiedError

_LEAST_SECONDS, _SECONDS_FOR_AN_ANSWER = 5, 2
_MOST_ANSWERS = 20_000


@contextmanager
def checking_answers(session: WriteSession) -> Iterator[None]:
    """Check answers while the body runs, and for a few seconds in any case. Without the extra, this does nothing."""
    waiting = undecided_answers(session.db, _MOST_ANSWERS) if find_spec("math_verify") else []
    if not waiting:
        yield
        return
    verdicts: list[tuple[int | None, str]] = []
    must_stop, deadline = threading.Event(), time.monotonic() + _LEAST_SECONDS
    checker = threading.Thread(target=_check, args=(waiting, verdicts, must_stop))
    checker.start()
    try:
        yield
        checker.join(deadline - time.monotonic())
    finally:
        must_stop.set()
        checker.join()
    session.begin()
    decide_answers(session.db, verdicts)
    session.commit()


def _check(
    waiting: list[tuple[str, str, str]], verdicts: list[tuple[int | None, str]], must_stop: threading.Event
) -> None:
    worker = Worker()
    for answer, truth, entries in waiting:
        if must_stop.is_set():
            break
        try:
            worker.send(_verdict_in_worker, (without_markup(answer), accepted_answers(truth)[0]))
            verdicts += [(verdict, entries) for verdict in worker.results()]
        except WorkerDiedError:
            verdicts.append((None, entries))
            worker.stop()
            worker = Worker()
    worker.stop()


def _verdict_in_worker(formulas: tuple[str, str]) -> list[int | None]:
    import math_verify
    import sympy

    # Its other parser hands the text to eval()
    only_latex = [math_verify.LatexExtractionConfig()]
    signal.setitimer(signal.ITIMER_REAL, _SECONDS_FOR_AN_ANSWER)  # It ends the process, even from inside C
    try:
        answer, truth = (
            math_verify.parse(f"\\boxed{{{formula}}}", only_latex, "no_fallback", parsing_timeout=None)
            for formula in formulas
        )
        if not (answer and truth):
            return [None]
        if math_verify.verify(truth, answer, timeout_seconds=None):
            return [MATCHES]
        # An interval may be written as an inequality, and a variable may have another name
        kinds = sympy.Expr, sympy.Interval, sympy.Tuple, sympy.FiniteSet, sympy.MatrixBase
        are_alike = any(isinstance(answer[0], kind) and isinstance(truth[0], kind) for kind in kinds)
        is_exact = not any("." in formula for formula in formulas)
        return [DIFFERS if are_alike and is_exact and answer[0].free_symbols == truth[0].free_symbols else None]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
