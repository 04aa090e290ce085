"""Look for a literal such as </think> inside SQLite, in threads, without copying the outputs into Python.

GLOB skips to each place of a literal's first character, so it beats Hyperscan only where that character is uncommon.
"""

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import compress, islice
from threading import get_ident

from rq.core.errors import RemovedMeanwhileError
from rq.query.text.scan import PatternTest
from rq.store.connection import Connection, explained
from rq.store.opening import open_reader
from rq.store.sql import literal

_SUITABLE = re.compile(rb"[!#$%&+/:;<=>@\\\]^_`{|}~][ -~]{0,200}")


def suits(db: Connection, tests: Sequence[PatternTest]) -> bool:
    return not db.outputs.uses_cluster and all(_SUITABLE.fullmatch(pattern.literal or b"") for pattern, _ in tests)


def passing(
    db: Connection, tests: Sequence[PatternTest], chunks: Iterable[list[int]]
) -> Generator[list[int], None, None]:
    """For each chunk, yield the refs whose output has each wanted literal and lacks each unwanted one."""
    with_nul, remaining = set(db.column("SELECT ref FROM main.entries WHERE has_nul")), iter(chunks)
    for refs in islice(remaining, 1):  # A limit may be met at once
        yield _passing(db, tests, refs, with_nul)

    @cache
    def connection_of(_thread: int) -> Connection:
        return connections.enter_context(closing(open_reader(db.path)))

    def in_thread(refs: list[int]) -> list[int]:
        with explained(db.path):
            return _passing(connection_of(get_ident()), tests, refs, with_nul)

    with ExitStack() as connections:
        yield from db.workers.in_threads(in_thread, remaining)


def _passing(db: Connection, tests: Sequence[PatternTest], refs: list[int], with_nul: set[int]) -> list[int]:
    for pattern, is_wanted in tests:
        glob = literal("*" + re.sub(r"[*?[]", r"[\g<0>]", pattern.typed) + "*")
        found = _where(db, refs, f"output GLOB {glob}")
        if unsure := with_nul.intersection(refs):  # GLOB stops at a NUL
            found |= _where(db, unsure, f"instr(CAST(output AS BLOB), CAST({literal(pattern.typed)} AS BLOB)) > 0")
        refs = [ref for ref in refs if (ref in found) is is_wanted]
    return refs


def _where(db: Connection, refs: Iterable[int], condition: str) -> set[int]:
    ordered = sorted(refs)
    rows = db.outputs.select(ordered, f"group_concat(ifnull({condition}, 0), '')")
    flags = "".join(flags or "" for _, flags in rows)
    if len(flags) < len(ordered):
        raise RemovedMeanwhileError
    return set(compress(ordered, map("1".__eq__, flags)))
