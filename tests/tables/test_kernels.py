"""The kernels against plain Python. The last tests run these again with bounds checks on."""

import os
import re
import shutil
from collections import Counter
from itertools import pairwise, product

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.jobs.driving import ROOT, python
from tests.tables.forms import seeded
from treereduce.tables.columns import Strings
from treereduce.tables.kernels import hashing, intrinsics, ordering, scanning
from treereduce.tables.kernels.hashing import StringIndex

words = st.integers(0, 2**64 - 1)
pieces = st.sampled_from([b"", b"\0", b"a", b"b", b"\xff", b"a" * 7, b"shared/prefix/", b"\0" * 8])
strings = st.lists(pieces, max_size=6).map(b"".join) | st.binary(max_size=40)


def buffers(items):
    return np.frombuffer(b"".join(items), np.uint8), np.cumsum([0, *map(len, items)])


def column(items):
    data, offsets = buffers(items)
    return Strings(data, offsets[:-1], offsets[1:])


def listed(data, offsets):
    return [data[start:stop].tobytes() for start, stop in pairwise(offsets)]


@numba.njit
def on_words(a, b):
    return (
        intrinsics.folded_product(a, b),
        intrinsics.swap_bytes(a),
        intrinsics.trailing_zeros(a),
        intrinsics.count_ones(a),
    )


@numba.njit
def on_memory(data, at, low, high, word):
    intrinsics.prefetch(data, at + 10**9)
    found = intrinsics.load_word(data, at), intrinsics.bytes_between(data, at, low, high)
    intrinsics.store_word(data, at, word)
    return found


@seeded
@given(words, words)
def test_intrinsics_on_words_equal_plain_arithmetic(a, b):
    lowest = (a & -a).bit_length() - 1 if a else 64
    swapped = int.from_bytes(a.to_bytes(8, "little"), "big")
    assert on_words(np.uint64(a), np.uint64(b)) == (
        a * b >> 64 ^ a * b % 2**64,
        swapped,
        lowest,
        a.bit_count(),
    )


@seeded
@given(st.binary(min_size=80, max_size=80), st.integers(0, 16), st.binary(min_size=2, max_size=2), words)
def test_intrinsics_on_memory_equal_plain_slices(raw, at, limits, word):
    (low, high), data = sorted(limits), np.frombuffer(bytearray(raw), np.uint8)
    loaded, between = on_memory(data, at, np.uint8(low), np.uint8(high), np.uint64(word))
    assert loaded == int.from_bytes(raw[at : at + 8], "little")
    assert between == sum((low <= byte <= high) << i for i, byte in enumerate(raw[at : at + 64]))
    assert data.tobytes() == raw[:at] + word.to_bytes(8, "little") + raw[at + 8 :]


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="runs in test_all_hold_with_bounds_checks_on")
def test_bounds_checks_cover_kernels_and_intrinsics():
    with pytest.raises(IndexError):
        on_memory(np.zeros(64, np.uint8), 1, np.uint8(0), np.uint8(0), np.uint64(0))
    with pytest.raises(IndexError):
        hashing.tally(np.array([3]), np.zeros(3, np.int64))


@seeded
@given(st.lists(st.lists(strings, max_size=40), max_size=6), st.booleans())
def test_the_index_numbers_strings_as_a_dict_does(lots, colliding):
    index, numbers = StringIndex(), {}
    if colliding:  # every key has the same home, so only comparing can tell them apart
        index._seed = (np.uint64(0),) * 4
    for lot in lots:
        assert index.number(column(lot)).tolist() == [numbers.setdefault(key, len(numbers)) for key in lot]
    assert listed(*index.contents()) == list(numbers)


def test_long_keys_with_one_hash_stay_apart():
    index = StringIndex()
    index._seed = (np.uint64(0),) * 4
    keys = [bytes([first]) * 8 + bytes(8) for first in range(5)]
    assert index.number(column(keys + keys)).tolist() == [*range(5)] * 2


def test_each_index_has_its_own_seed():
    assert StringIndex()._seed != StringIndex()._seed


@seeded
@given(st.lists(strings, unique=True, max_size=150))
def test_sorting_is_byte_order(items):
    assert [items[i] for i in ordering.sort_strings(*buffers(items))] == sorted(items)


AWKWARD = {
    "urls": [b"https://example.org/a/long/shared/path/%d?page=%d" % (n % 97, n) for n in range(20_000)],
    "cjk": ["".join(map(chr, points)).encode() for points in product(range(0x4E00, 0x4E18), repeat=3)],
    "staircase": [b"a" * n for n in range(1500)],
    "zeros": [bytes(n) for n in range(300)],
    "comb": [b"a" * n + b"b" for n in range(1500)],
    "integers": [(n << 40).to_bytes(8, "big") for n in range(20_000)],
    "two letters": [bytes(letters) for letters in product(b"ab", repeat=14)],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_keys_are_spread_and_sorted(name):
    items = [AWKWARD[name][i] for i in np.random.default_rng(0).permutation(len(AWKWARD[name]))]
    index = StringIndex()
    for first in range(0, len(items), 700):
        index.number(column(items[first : first + 700]))
    empty = np.flatnonzero(index._slots[1::2] == 0)
    assert np.diff(empty).max() < 1000  # the longest probe; by chance alone it stays near 100
    assert [items[i] for i in ordering.sort_strings(*index.contents())] == sorted(items)


@seeded
@given(st.sets(strings), st.sets(strings), st.sets(strings))
def test_merging_is_a_stable_union(only_a, only_b, both):
    a, b = sorted(only_a | both), sorted(only_b | both)
    data = np.empty(sum(map(len, a + b)), np.uint8)
    offsets, order, bounds = (np.empty(len(a + b) + extra, np.int64) for extra in (1, 0, 1))
    count = ordering.merge_strings(*buffers(a), *buffers(b), data, offsets, order, bounds)
    union = sorted({*a, *b})
    assert listed(data, offsets[: count + 1]) == union
    groups = [order[start:stop].tolist() for start, stop in pairwise(bounds[: count + 1])]
    assert groups == [[i for i, item in enumerate(a + b) if item == key] for key in union]


@seeded
@given(st.lists(strings, max_size=80), st.randoms())
def test_taking_and_digesting_strings(items, random):
    rows = random.sample(range(len(items)), random.randint(0, len(items)))
    data, offsets = (
        np.empty(sum(len(items[row]) for row in rows), np.uint8),
        np.empty(len(rows) + 1, np.int64),
    )
    ordering.take_strings(*buffers(items), np.array(rows, np.int64), data, offsets)
    assert listed(data, offsets) == [items[row] for row in rows]
    digests = np.empty(len(items) + 1, np.uint64)
    ordering.digest_strings(*buffers([*items, b"\xff" * 8]), digests)
    assert digests.tolist() == [int.from_bytes(item, "little") % (2**64 - 1) for item in items] + [0]


ALPHABET = np.array([not chr(point).isspace() and point != 0x1F600 for point in range(0x110000)], np.uint8)
fragments = st.sampled_from(
    [text.encode() for text in (" ", "\n", "a", "x" * 61, "é", "\u2003", "\x85", "語", "😀", "😁", "\0")]
)
faults = st.sampled_from(
    [b"\x80", b"\xc0\x80", b"\xe0\x80\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe8\xaa"]
)


def scanned(raw):
    lots = scanning.Scanner(ALPHABET).words(np.frombuffer(raw, np.uint8))
    return [lot.data[a:b].tobytes() for lot in lots for a, b in zip(lot.starts, lot.ends, strict=True)]


@seeded
@given(st.lists(fragments, max_size=200), st.lists(faults | st.binary(max_size=5), max_size=1), st.randoms())
def test_scanning_any_bytes_finds_the_words_or_refuses_as_python_does(parts, fault, random):
    at = random.randint(0, len(parts))
    raw = b"".join(parts[:at] + fault + parts[at:])
    try:
        expected = [word.encode() for word in re.findall("[^\\s😀]+", raw.decode())]
    except UnicodeDecodeError:
        with pytest.raises(UnicodeError):
            scanned(raw)
    else:
        assert scanned(raw) == expected


@pytest.mark.parametrize("unit", [b"a ", b"ab c  ", b"w" * 150 + b" "])
def test_words_are_whole_where_one_lot_ends_and_the_next_begins(unit, monkeypatch):
    monkeypatch.setattr(scanning, "WORDS_AT_ONCE", 20)
    for length in range(0, 700, 7):
        raw = (unit * 400)[:length]
        assert Counter(scanned(raw)) == Counter(raw.split())


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="this is that run")
def test_all_hold_with_bounds_checks_on():
    tests = [__file__, "tests/jobs/test_evaluate.py::test_every_way_of_evaluating_equals_the_reference"]
    code = "import pytest; sys.exit(pytest.main(['-q', '-x', '-p', 'no:cacheprovider', *sys.argv[1:]]))"
    assert " passed" in python(code, *tests, env={**os.environ, "NUMBA_BOUNDSCHECK": "1"})


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="code with bounds checks is never cached")
def test_kernels_are_cached_when_the_package_cannot_be_written_to(tmp_path):
    shutil.copytree(
        ROOT / "treereduce", tmp_path / "treereduce", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "treereduce/tables/kernels/__pycache__").touch()  # unlike a mode, this stops root too
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(tmp_path / "home"))
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | home
    code = "from treereduce.tables.kernels.scanning import _mark; print(len(_mark.stats.cache_hits))"
    assert [python(code, cwd=tmp_path, env=env) for _ in range(2)] == ["0", "1"]
