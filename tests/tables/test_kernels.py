"""The kernels against plain Python. The last tests run these again with bounds checks on."""

import os
import re
import shutil
import sys
from collections import Counter
from itertools import pairwise, product
from unittest.mock import patch

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.jobs.driving import ROOT, python
from tests.tables.forms import seeded
from treereduce.tables.columns import Strings, to_list
from treereduce.tables.kernels import draining, hashing, intrinsics, ordering, scanning, splitting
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
        hashing._tally(np.array([3]), np.zeros(3, np.uint8), np.zeros(1, np.int64))


@seeded
@given(st.lists(st.lists(strings, max_size=40), max_size=6), st.booleans())
def test_the_index_numbers_strings_as_a_dict_does(lots, colliding):
    index, numbers = StringIndex(), {}
    if colliding:  # every key has the same home, so only comparing can tell them apart
        index._seed = (np.uint64(0),) * 4
    for lot in lots:
        assert index.number(column(lot)).tolist() == [numbers.setdefault(key, len(numbers)) for key in lot]
    assert listed(*index.contents()) == list(numbers)


@pytest.mark.parametrize("longest", [12, 14, 70])
def test_keys_of_every_length_are_told_apart_by_any_byte(longest):
    keys = [bytes(n) for n in range(longest + 1)]
    keys += [bytes(at) + b"a" + bytes(n - at - 1) for n in range(longest + 1) for at in range(n)]
    index = StringIndex()
    assert index.number(column(keys * 9)).tolist() == [*range(len(keys))] * 9
    assert index.number(column(keys[::-1])).tolist() == [*range(len(keys))][::-1]


@seeded
@given(st.lists(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([1, 255, 256, 257, 600])), max_size=5)))
def test_a_tally_counts_past_a_byte(lots):
    tally, counts, size = hashing.Tally(), Counter(), 0
    for lot in lots:
        numbers = [number for number, times in lot for _ in range(times)]
        counts.update(numbers)
        size = max([size, *(number + 1 for number in numbers)])
        tally.add(np.array(numbers, np.int64), size)
    assert tally.counts().tolist() == [counts[number] for number in range(size)]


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


class Text(str):
    pass


MODELS = [("a", 1), (1, 1.0), (("a", 1, "b"), (1, 1.0))]
FITTING = {str: st.text(max_size=5), int: st.integers(-(2**63), 2**63 - 1), float: st.floats()}
MISFITS = [
    None,
    True,
    2**63,
    -(2**63) - 1,
    "\ud800",
    Text("a"),
    b"a",
    (),
    ["a", 1],
    ("a", 1, 1, 1),
    "a" * 300,
]


def like(model):
    return st.tuples(*map(like, model)) if type(model) is tuple else FITTING[type(model)]


def spoiled(model):
    """Like the model, but for one part."""
    parts = range(len(model)) if type(model) is tuple else ()
    inside = [st.tuples(*((spoiled if n == at else like)(p) for n, p in enumerate(model))) for at in parts]
    return st.one_of(st.sampled_from(MISFITS), *inside)


@seeded
@given(st.data(), st.sampled_from(MODELS), st.integers(1, 6))
def test_draining_takes_pairs_up_to_the_first_that_does_not_fit(data, model, size):
    fitting = data.draw(st.lists(like(model), max_size=4))
    items = fitting + data.draw(st.lists(spoiled(model), max_size=2))
    with patch.object(draining, "TEXT_BYTES", 200):
        keys, values, misfit = draining.Drain(model).take(rest := iter(items), size)
    assert len(keys) == min(size, len(fitting)) and len(misfit) == (len(fitting) < min(size, len(items)))
    assert repr([*zip(to_list(keys), to_list(values), strict=True), *misfit, *rest]) == repr(items)


def test_draining_raises_what_the_iterator_does_and_keeps_no_reference():
    fitting, misfit = (str(10**6), 10**6), (str(10**6), None)
    counts = [sys.getrefcount(item) for item in (fitting, misfit, *fitting)]
    draining.Drain(fitting).take(iter([fitting] * 50 + [misfit]), 100)
    with pytest.raises(ZeroDivisionError):
        draining.Drain(fitting).take((fitting if 1 / n else None for n in (2, 1, 0)), 100)
    assert [sys.getrefcount(item) for item in (fitting, misfit, *fitting)] == counts


cells = st.sampled_from(["", "a", "x" * 70, "\r", "\n", ","]) | st.text("1.", max_size=3)


@seeded
@given(st.lists(st.lists(cells, min_size=3, max_size=3), max_size=6), st.sampled_from(["\n", "\r\n"]), cells)
def test_splitting_gives_the_values_of_plain_rows_and_refuses_the_rest(rows, end, after):
    raw = ("".join(",".join(row) + end for row in rows) + after).encode()
    plain = any(re.fullmatch(rb"((?:[^,\r\n]*,){2}[^,\r\n]*%s)+" % end, raw) for end in (b"\n", b"\r\n"))
    columns = splitting.split_rows(np.frombuffer(raw, np.uint8), ord(","), 3, [2, 0, 1])
    assert (columns is not None) == plain
    for n, found in zip([2, 0, 1], columns or (), strict=plain):
        assert listed(*splitting.without_gaps(found)) == [line.split(b",")[n] for line in raw.splitlines()]


@seeded
@given(st.from_regex(r"-?[0-9]{0,12}\.?[0-9]{0,12}", fullmatch=True) | st.text("-+.e 1/:", max_size=4))
def test_decimals_equal_float_or_are_refused(text):
    numbers = splitting.decimals(column([b"7", text.encode()]), ord("."))
    if not text or (re.fullmatch(r"-?\d*\.?\d*", text) and 0 < sum(map(str.isdigit, text)) <= 15):
        assert repr(numbers.tolist()) == repr([7.0, float(text or "nan")])
    else:
        assert numbers is None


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
