"""Give text to records that hold only token ids."""

from itertools import groupby

from rq.conversation.parts import FOREIGN, Known
from rq.conversation.tokenizer import Tokenizer, Vocabulary, load, local_file
from rq.core.errors import Error
from rq.formats.records import Record
from rq.formats.source import Source


def tokenizer_for(source: Source, hint: str | None = None) -> Tokenizer | None:
    """Return the user's tokenizer, or else the dump's own if it is on this disk, or else None."""
    if "tokenizer" not in source.cache:
        hint = source.tokenizer_hint or hint
        name = source.tokenizer or (hint and local_file(hint))
        try:
            source.cache["tokenizer"] = load(name) if name else None
            source.tokenizer = name or None
        except Error:
            if source.tokenizer:
                raise
            source.cache["tokenizer"] = None
        source.cache["hint"] = hint
    tokenizer: Tokenizer | None = source.cache["tokenizer"]
    return tokenizer


def decode_into(
    record: Record, source: Source, prompt: list[int], response: list[int], by_model: list[bool] | None = None
) -> None:
    """Fill in whichever text is missing. `by_model` marks the response tokens that the model wrote."""
    tokenizer = tokenizer_for(source)
    if tokenizer is None:
        if record.output is None:
            source.cursor["wanted_tokenizer"] = source.cache["hint"] or "NAME_OR_PATH"
            source.note("some rollouts have token ids and no text, which --tokenizer would give them")
        return
    vocabulary = tokenizer.vocabulary
    known = vocabulary.get_vocab_size()
    if any(not 0 <= token < known for token in (*prompt, *response)):
        source.note("some token ids are beyond this tokenizer's vocabulary, so it may be the wrong one")
        prompt, response = ([token for token in ids if 0 <= token < known] for ids in (prompt, response))
        by_model = None
    if record.input is None:
        record.input = vocabulary.decode(prompt)
    if record.output is None:
        record.output = vocabulary.decode(response)
        if by_model and len(by_model) == len(response) and not all(by_model):
            record.known = _foreign_spans(vocabulary, record.output, response, by_model)


def _foreign_spans(vocabulary: Vocabulary, output: str, response: list[int], by_model: list[bool]) -> list[Known]:
    spans, tokens, start = [], 0, 0
    for is_models, run in groupby(by_model):
        tokens += len(list(run))
        end = max(start, len(output[: len(vocabulary.decode(response[:tokens]))].encode()))
        if not is_models:
            spans.append(Known(FOREIGN, start, end))
        start = end
    return spans
