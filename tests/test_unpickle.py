"""The blob reader gives plain data or a ValueError, in bounded time and memory, whatever the bytes."""

import json
import pickle
import sqlite3
import tracemalloc
from collections import OrderedDict
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT

from rq.core import jsontext
from rq.formats.containers.to_json import ToJson, budget_for
from rq.formats.containers.trinity_buffer import read_blob
from rq.formats.containers.unpickle import unpickle


def blobs():
    for version, table in (
        ("0.2.1", "serialized_exp FROM experience_buffer"),
        ("0.6.0", "experience_bytes FROM experience_buffer_blob"),
    ):
        with closing(sqlite3.connect(f"file:{ROOT}/tests/fixtures/trinity/{version}.sqlite?mode=ro", uri=True)) as db:
            yield from (blob for (blob,) in db.execute(f"SELECT {table}"))


def plain(data):
    return ToJson(budget_for(len(data)))(unpickle(data)[0])


NUMBERS = st.integers(-(2**70), 2**70) | st.integers(-300, 70_000) | st.floats(allow_nan=False, allow_infinity=False)
DATA = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(max_size=5) | st.lists(NUMBERS, min_size=20, max_size=40),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3) | st.integers(0, 9), inner).map(OrderedDict)
    ),
    max_leaves=10,
)


@given(DATA, st.integers(2, 5))
def test_plain_data_comes_back_as_json_would_have_it(value, protocol):
    assert plain(pickle.dumps(value, protocol)) == json.loads(json.dumps(value))


@settings(max_examples=settings().max_examples * 10)
@given(
    st.sampled_from(list(blobs())) | st.binary(max_size=60),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.binary(max_size=4)), max_size=4),
)
def test_any_bytes_give_a_record_or_a_rejection(blob, edits):
    for share, removed, inserted in edits:
        at = int(share * len(blob))
        blob = blob[:at] + inserted + blob[at + removed :]
    with suppress(ValueError):
        experience, _ = read_blob(blob)
        assert isinstance(json.loads(jsontext.dumps(experience)), dict)


def doubling(levels):
    value = ("x",)
    for _ in range(levels):
        value = (value, value)
    return value


def cyclic():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps(doubling(80)),
        pickle.dumps(cyclic()),
        pickle.dumps(["x" * 50_000] * 20_000),
        b"\x80\x02}" + pickle.dumps(doubling(80), 2)[2:-1] + b"Ns.",  # As a key, hashing it would never end
        b"\x80\x02" + b"]" * 50_000 + b"a" * 49_999 + b".",
        b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"),
        b"\x80\x02Nr\xff\xff\xff\xff0.",
    ],
    ids=["doubling", "cycle", "shared text", "hash bomb", "deep", "huge length", "huge memo index"],
)
def test_bombs_are_refused_in_little_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError):
            plain(data)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()
