"""Find and load a tokenizer. Only a name that the user gave may be downloaded."""

import os
from functools import lru_cache
from typing import Any

from rq.core.errors import Error, import_extra


def local_file(name: str) -> str | None:
    """tokenizer.json for a path, or for a Hugging Face name that is in this machine's cache."""
    for path in (name, os.path.join(name, "tokenizer.json")):
        if os.path.isfile(path):
            return os.path.abspath(path)
    try:
        cached = import_extra("huggingface_hub", "tokens").try_to_load_from_cache(name, "tokenizer.json")
    except (Error, ValueError):
        return None
    return cached if isinstance(cached, str) else None


@lru_cache(maxsize=4)
def load(name: str) -> Any:
    tokenizers = import_extra("tokenizers", "tokens")
    path = local_file(name)
    if path is None and (os.path.isabs(name) or name.startswith(".")):
        raise Error(f"no tokenizer.json at {name}")
    try:
        return (tokenizers.Tokenizer.from_file(path) if path else tokenizers.Tokenizer.from_pretrained(name)).compile()
    except Exception as error:  # The library raises plain Exception
        cause = str(error).strip().partition("\n")[0]
        raise Error(
            f"can't load the tokenizer {name}: {cause}. Give a Hugging Face name or a tokenizer.json"
        ) from error


def special_ids(tokenizer: Any) -> set[int]:
    return {number for number, token in tokenizer.added_tokens.items() if token.special}
