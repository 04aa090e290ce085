"""Ask an OpenAI-compatible server about each rollout, several at a time."""

import os
import re
from collections import deque
from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from rq.core.errors import Error, QueryError, import_extra
from rq.core.report import Row
from rq.core.wording import plural
from rq.labels.judge_prompt import Messages, Pieces, Question
from rq.labels.outcomes import GONE, Outcome, records_of
from rq.labels.request import LabelRequest
from rq.labels.values import as_label
from rq.labels.verdicts import YES_OR_NO, read_verdict
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.listing import PARTS_FIELD
from rq.query.runner import QueryRunner
from rq.store.texts import total_chars
from rq.workers.threads import ticks_while_running

NEITHER = "the answer was neither yes nor no"
_MOST_CHARS, _LEAST_CHARS, _MOST_PIECES = 60_000, 500, 100
_AT_ONCE, _MOST_FAILURES_IN_A_ROW = 8, 8
_SECONDS_FOR_A_REQUEST, _SECONDS_TO_CONNECT = 300, 5  # A small server answers one request after another
_REFUSALS = {
    401: ". Set OPENAI_API_KEY",
    402: "",
    403: "",
    404: ". Check --model, and that --base-url ends in /v1",
    405: "",
    429: "",
}
# Servers have no common code for a text that is too long, so their words are all there is to go by
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|too long|too large|max(?:imum)? (?:model|allowed|sequence) length"
    r"|max_tokens.? must be at least 1|exceeds the (?:maximum|limit)|too many tokens|tokens.{0,30}must be <=",
    re.IGNORECASE,
)
_UNFINISHED = {
    "length": "the judge ran out of tokens before it had answered",
    "content_filter": "the server's content filter stopped the answer",
    "abort": "the server aborted the answer",
}
_HEADERS = ("host", "content-type", "content-length", "accept", "accept-encoding")


class _Reply(NamedTuple):
    text: str
    finish_reason: str


class _FailedError(Exception):
    """The request failed for this rollout, but may work for the next."""


class _NoVerdictError(Exception):
    """The server works, but this rollout got no answer that can be read."""


class _TooLongError(_FailedError):
    pass


class Judge:
    def __init__(
        self, runner: QueryRunner, name: str, request: LabelRequest, question: Question, shown: list[Field]
    ) -> None:
        url = request.base_url or os.environ.get("OPENAI_BASE_URL")
        if not (request.judge or "").strip():
            raise QueryError("--judge takes a question")
        if not request.model:
            raise QueryError("--judge needs --model, the server's name for the model")
        if not url:
            raise QueryError("--judge needs --base-url or $OPENAI_BASE_URL, such as http://localhost:8000/v1")
        self._server = _server_of(url)
        self._runner, self._name, self._question, self.producer = runner, name, question, request.model
        self._fields = [RECORD_FIELDS["ground_truth"], PARTS_FIELD, *shown]
        self._openai = import_extra("openai", "judge")
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise QueryError("OPENAI_API_KEY has characters that no key has")
        timeout = self._openai.Timeout(request.timeout or _SECONDS_FOR_A_REQUEST, connect=_SECONDS_TO_CONNECT)
        # A redirect would take the rollouts to a server that the user has not agreed to
        http = self._openai.DefaultHttpxClient(event_hooks={"request": [self._strip_headers]}, follow_redirects=False)
        self._client = self._openai.OpenAI(base_url=url, api_key=self._key or "none", timeout=timeout, http_client=http)
        self._has_password = "@" in urlsplit(url).netloc
        self._settings: dict[str, Any] = {"temperature": 0}
        self._failures_in_a_row, self._last_failure = 0, ""
        self._has_answered = False

    def what_it_sends(self, refs: list[int]) -> str:
        with self._runner.connected() as db:
            chars = total_chars(db, refs, _MOST_CHARS * _MOST_PIECES)
        chars += len(refs) * sum(len(message["content"]) for message in self._question.about({"response": ""}))
        size = f"about {chars:,} characters, or {chars // 4:,} tokens"
        if self._question.is_narrowed:
            size = f"only the part '{self._question.scope}' of each output, so at most {chars:,} characters"
        return f"{plural(len(refs), 'rollout')} ({size}) to {self.producer} at {self._server}"

    def work(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        """Judge each rollout. The first request goes alone, so that a server which refuses it gets no more."""
        left = deque(refs)
        try:
            if left:
                yield from ticks_while_running([partial(self._work_through, deque([left.popleft()]), done)])
            yield from ticks_while_running([partial(self._work_through, left, done)] * _AT_ONCE)
        finally:
            left.clear()
        if self._failures_in_a_row and not self._has_answered:
            raise Error(f"{self._server} answered none of the requests: {self._last_failure}")

    def _strip_headers(self, request: Any) -> None:
        """Keep back what the client adds by itself: facts about this machine, and whatever OPENAI_* variables hold."""
        for name in list(request.headers):
            if name not in _HEADERS and not (name == "authorization" and self._has_password):
                del request.headers[name]
        request.headers["User-Agent"] = "rq"
        if self._key and not self._has_password:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _work_through(self, left: deque[int], done: deque[Outcome]) -> None:
        while True:
            try:
                ref = left.popleft()
            except IndexError:
                return
            with self._runner.connected() as db:
                [(_, record)] = records_of(db, [ref], self._fields)
            try:
                done.append(self._outcome(ref, record))
            except Error:
                left.clear()
                raise

    def _outcome(self, ref: int, record: Row | None) -> Outcome:
        if record is None or record["output"] is None:
            return Outcome(ref, failure="it has no text" if record else GONE)
        try:
            verdict, reason = self._verdict_on(record)
        except _NoVerdictError as failure:
            return Outcome(ref, failure=str(failure))
        except _FailedError as failure:
            self._failures_in_a_row, self._last_failure = self._failures_in_a_row + 1, str(failure)
            if self._failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
                raise Error(f"{self._server} failed {self._failures_in_a_row} requests in a row: {failure}") from None
            return Outcome(ref, failure=str(failure))
        value = int(verdict == "yes") if self._question.choices == YES_OR_NO else verdict
        return Outcome(ref, [as_label(self._name, value)], reason or None)

    def _verdict_on(self, record: Row) -> tuple[str, str]:
        """Only the server knows how many tokens fit, so the pieces are halved for as long as it finds one too long."""
        sections = self._question.sections_of(record)
        most = min(_MOST_CHARS, sum(map(len, sections.values())) + 1)
        while True:
            pieces = Pieces(self._question, sections, most)
            if len(pieces.texts) > _MOST_PIECES:
                raise _NoVerdictError(f"it is too long for the judge to read in {_MOST_PIECES} pieces")
            try:
                answers = [self._answer_to(messages, record) for messages in pieces.requests()]
                if len(answers) == 1:
                    return answers[0]
                verdict, reason = self._answer_to(pieces.deciding_request(answers), record)
                return verdict, f"{reason} (Read in {len(answers)} pieces.)".strip()
            except _TooLongError:
                if most <= _LEAST_CHARS:
                    raise
                most //= 2

    def _answer_to(self, messages: Messages, record: Row) -> tuple[str, str]:
        reply, finish_reason = self._reply_to(messages)
        self._failures_in_a_row, self._has_answered = 0, True
        if finish_reason in _UNFINISHED:  # What it had written by then may be only its thinking
            raise _NoVerdictError(_UNFINISHED[finish_reason])
        choices = self._question.choices
        verdict, reason = read_verdict(self._without_key(reply), record["output"], choices)
        if verdict is None:
            fault = NEITHER if choices == YES_OR_NO else "the answer was not one of the choices"
            raise _NoVerdictError(f"{fault}: {' '.join(reason.split())[:80]!r}")
        return verdict, reason

    def _reply_to(self, messages: Messages) -> _Reply:
        while True:
            settings = self._settings
            try:
                return _reply_in(
                    self._client.chat.completions.create(model=self.producer, messages=messages, **settings)
                )
            except self._openai.APIStatusError as error:
                status, said = error.status_code, self._said_in(error)
                if _is_too_long(status, said):
                    raise _TooLongError(f"the server answered {status}: {said}") from None
                if status in _REFUSALS:
                    raise Error(f"{self._server} refused ({status}): {said}{_REFUSALS[status]}") from None
                if status == 400 and settings and "temperature" in said:  # Reasoning models take only their own
                    self._settings = {}
                else:
                    raise _FailedError(f"the server answered {status}: {said}") from None
            except self._openai.APITimeoutError:
                if not self._has_answered:
                    raise Error(f"{self._server} did not answer in time. --timeout gives it longer") from None
                raise _FailedError("the request timed out (--timeout)") from None
            except self._openai.APIConnectionError as error:
                raise Error(f"can't reach {self._server}: {self._without_key(str(error.__cause__ or error))}") from None
            except (self._openai.APIError, ValueError) as error:
                raise _FailedError(f"the reply was no chat completion: {type(error).__name__}") from None

    def _said_in(self, error: Any) -> str:
        body = error.body
        said = body.get("message") or body.get("detail") or body if isinstance(body, dict) else body or error.message
        words = re.sub(r"(?s)<head>.*?</head>|<[^<>]*>", " ", self._without_key(str(said))).split()
        return " ".join(words)[:300].rstrip(".")

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "***") if len(self._key) > 5 else text


def _server_of(url: str) -> str:
    """Check a base URL, and return its host and port without any password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts.netloc.rpartition("@")[2]
    except ValueError:
        pass
    raise QueryError("--base-url takes an address such as http://localhost:8000/v1")


def _is_too_long(status: int, said: str) -> bool:
    if status == 429:  # One request may be more than the limit on tokens for a whole minute, and then no wait helps
        return "too large" in said
    return status == 413 or (status not in _REFUSALS and _TOO_LONG.search(said) is not None)


def _reply_in(answer: Any) -> _Reply:
    """The client doesn't check an answer's shape, so anything may have come with a status of 200."""
    try:
        choice = answer.choices[0]
        text = choice.message.content or getattr(choice.message, "refusal", None) or ""
        return _Reply(str(text), str(getattr(choice, "finish_reason", None)))
    except (AttributeError, LookupError, TypeError):
        raise _FailedError("the reply was no chat completion") from None
