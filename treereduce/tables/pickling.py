"""Pickling of objects whose classes and functions may exist only in the user's process."""

import pickle
from typing import Any

import cloudpickle


def dumps(value: object) -> bytes:
    """The value as bytes."""
    return bytes(cloudpickle.dumps(value))


def loads(data: bytes | memoryview) -> Any:
    """The value that `dumps` was given."""
    return pickle.loads(data)
