"""Find and load a tokenizer. Only a name that the user gave may be downloaded."""

import os
from functools import lru_cache
from typing import NamedTuple, Protocol

from rq.core.errors import Error, import_extra


class Vocabulary(Protocol):
    """What rq uses of a tokenizer of the `tokenizers` library."""

    def decode(self, ids: list[int], skip_special_tokens: bool = True) -> str: ...

    def id_to_token(self, id: int) -> str | None: ...

    def get_vocab_size(self) -> int: ...


class Tokenizer(NamedTuple):
    vocabulary: Vocabulary
    special_ids: frozenset[int]


def local_file(name: str) -> str | None:
    """Find the tokenizer.json for a path, or for a Hugging Face name that is in this machine's cache."""
    for path in (name, os.path.join(name, "tokenizer.json")):
        if os.path.isfile(path):
            return os.path.abspath(path)
    try:
        cached = import_extra("huggingface_hub", "tokens").try_to_load_from_cache(name, "tokenizer.json")
    except (Error, ValueError):
        return None
    return cached if isinstance(cached, str) else None


@lru_cache(maxsize=4)
def load(name: str) -> Tokenizer:
    tokenizers = import_extra("tokenizers", "tokens")
    path = local_file(name)
    if path is None and (os.path.isabs(name) or name.startswith(".")):
        raise Error(f"no tokenizer.json at {name}")
    try:
        loaded = tokenizers.Tokenizer.from_file(path) if path else tokenizers.Tokenizer.from_pretrained(name)
        if hasattr(loaded, "compile"):  # From tokenizers 1.0
            loaded = loaded.compile()
            added = loaded.added_tokens
        else:
            added = loaded.get_added_tokens_decoder()
    except Exception as error:  # The library raises plain Exception
        cause = str(error).strip().partition("\n")[0]
        raise Error(
            f"can't load the tokenizer {name}: {cause}. Give a Hugging Face name or a tokenizer.json"
        ) from error
    return Tokenizer(loaded, frozenset(number for number, token in added.items() if token.special))
