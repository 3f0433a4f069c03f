"""Numbers and lists as the narrator, the summary and the figures write them."""

from collections.abc import Sequence


def seconds(value: float) -> str:
    """12.3 s, 45 ms or 0.2 ms."""
    if value >= 0.9995:
        return f"{value:,.1f} s"
    return f"{value * 1000:.{0 if value >= 0.01 or value == 0 else 1}f} ms"


def size(nbytes: float) -> str:
    """812 B, 1.5 kB, 64.0 MB."""
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= factor:
            return f"{nbytes / factor:,.1f} {unit}"
    return f"{nbytes:.0f} B"


def counted(number: int, noun: str) -> str:
    """1 chunk, 6 chunks."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[object], most: int = 5) -> str:
    """a, b and c; or, past `most`, the first few and how many more."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words[-1] = f"{len(items) - most + 1:,} more"
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """engine 3; engines 1, 2 and 5."""
    return f"{noun}{'' if len(numbers) == 1 else 's'} {listed(numbers)}"


def capital(text: str) -> str:
    """The text with its first letter raised and the rest untouched."""
    return text[:1].upper() + text[1:]
