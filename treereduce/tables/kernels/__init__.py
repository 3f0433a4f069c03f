"""Compiled loops over byte strings.

Importing any module of this package imports numba and compiles, or loads from its cache. That takes
longer than a small job does, so callers ask `pay_off` first and otherwise use plain Python.
"""

from importlib import import_module

# Numbers of keys. Below the first, calling a kernel costs more than it saves; below the second, loading.
WORTH_CALLING = 512
WORTH_LOADING = 500_000

_loaded = False


def load() -> None:
    """Make every kernel ready. This starts no thread."""
    global _loaded
    for module in "draining", "hashing", "ordering", "scanning", "splitting":
        import_module(f"{__name__}.{module}")
    _loaded = True


def pay_off(keys: int, expected: int = 0) -> bool:
    """Whether to use kernels on this many keys, out of `expected` in all. If so, they are now loaded."""
    if keys < WORTH_CALLING:
        return False
    if not _loaded and max(keys, expected) >= WORTH_LOADING:
        load()
    return _loaded
