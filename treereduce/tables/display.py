"""How a result looks in a terminal and in a notebook."""

import html
import math
import reprlib
from collections.abc import Callable
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from treereduce.tables.keys import is_number

TEXT_ROWS = 10
HTML_ROWS = 20


class _Brief(reprlib.Repr):
    """Its time does not grow with the size of a container either."""

    def repr1(self, x: Any, level: int) -> str:
        if type(x) is float or (type(x) is int and abs(x) < 10**18):  # most values, so first
            return repr(x)
        if isinstance(x, np.ndarray) and x.ndim and x.dtype.kind in "biuf":
            corner = x[(slice(self.maxlist + 1),) * x.ndim]
            return f"array({self.repr1(corner.tolist(), level)})"
        if isinstance(x, dict | set | frozenset) and len(x) > 1000:
            x = dict(islice(x.items(), 100)) if isinstance(x, dict) else set(islice(x, 100))
        return super().repr1(x, level)

    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to write out an integer of thousands of digits.
        return super().repr_int(x, level) if x.bit_length() < 2000 else f"<{x.bit_length():,}-bit int>"


_BRIEF = _Brief()
_BRIEF.maxstring = _BRIEF.maxother = 80
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = 8

brief: Callable[[Any], str] = _BRIEF.repr
"""A repr that fits a line."""


def label(value: Any) -> str:
    """Ordinary text as it is, and anything else as its brief repr."""
    if isinstance(value, str) and value and value[:80].isprintable():
        return value if len(value) <= 80 else value[:77] + "..."
    return brief(value)


def has_bar(value: Any) -> bool:
    """Whether the value is a number that a bar can stand for."""
    return isinstance(value, Real) and is_number(value) and not isinstance(value, bool)


def as_text(count: int, pairs: list[tuple[Any, Any]]) -> str:
    """A result of `count` keys that begins with these pairs."""
    rows = [f"{brief(key)}: {brief(value)}" for key, value in pairs]
    rest = [f"... {count:,} keys in all"] if count > len(pairs) else []
    return f"Result({{{', '.join(rows + rest)}}})"


def as_html(count: int, pairs: list[tuple[Any, Any]], which: str) -> str:
    """A table of these pairs, the first or the largest of `count`, with a bar for each number."""
    sizes = [_size(value) for _, value in pairs]
    widest = max(sizes, default=0)
    rows = []
    for (key, value), size in zip(pairs, sizes, strict=True):
        cells = _cell(label(key), "left") + _cell(_figure(value), "right" if has_bar(value) else "left")
        if widest:
            colour = "#e8590c" if size and value < 0 else "#4c78a8"
            bar = f'<div style="height:0.9em;width:{size / widest:.1%};background:{colour}"></div>'
            cells += f'<td aria-hidden="true" style="width:16em">{bar}</td>'
        rows.append(f"<tr>{cells}</tr>")
    caption = f"{count:,} key{'s' * (count != 1)}" + (f": the {which} {len(pairs)}" * (count > len(pairs)))
    head = '<th style="text-align:left">key</th><th>value</th>' + "<td></td>" * bool(widest)
    # The classes keep MathJax from reading a key with dollar signs as a formula.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="caption-side:top;text-align:left;white-space:nowrap">{caption}</caption>'
        f"<thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    )


def _cell(text: str, align: str) -> str:
    return f'<td style="text-align:{align};white-space:pre-wrap">{html.escape(text)}</td>'


def _size(value: Any) -> float:
    return float(abs(value)) if has_bar(value) and abs(value) < 1e308 and not math.isnan(value) else 0.0


def _figure(value: Any) -> str:
    if type(value) is int and abs(value) < 10**30:
        return f"{value:,}"
    return f"{value:,.10g}" if isinstance(value, float) else label(value)
