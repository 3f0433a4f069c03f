"""Pickling of objects whose classes and functions may exist only in the user's process.

cloudpickle sends what a notebook defines by value. This does the same for the user's own modules, which
engines may not have, or may have imported before an edit.
"""

import io
import marshal
import os
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

import cloudpickle

_CACHED_FUNCTION = type(cache(len))

# Classes sent by value: those defined in this process, and those rebuilt here from a pickle.
_originals: WeakSet[type] = WeakSet()
_copies: WeakSet[type] = WeakSet()
_registry_lock = threading.Lock()

loads = pickle.loads


def dumps(value: object) -> bytes:
    """The value as bytes, for `loads`."""
    return Pickler().dumps(value)


@cache
def is_local_file(path: str) -> bool:
    """Whether this is Python source of the user's own: not installed, and not part of treereduce."""
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders = [*installed, os.path.dirname(os.path.dirname(__file__))]
    path = os.path.realpath(path)
    return (
        path.endswith(".py")
        and not {"site-packages", "dist-packages"} & set(path.split(os.sep))
        and not path.startswith(tuple(os.path.realpath(folder) + os.sep for folder in folders))
    )


def is_local_source(file: str | None, folders: Iterable[str]) -> bool:
    """Whether a module with this file, or a namespace package with these folders, is the user's own."""
    files = [file] if file else [os.path.join(folder, "__init__.py") for folder in folders]
    return any(map(is_local_file, files))


def is_local(module: object) -> bool:
    """Whether this is one of the user's own modules or packages."""
    contents = vars(module) if isinstance(module, ModuleType) else {}
    return is_local_source(contents.get("__file__"), contents.get("__path__", ()))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles one value. `code` then lists the functions that went by value.

    Of a local module, only the attributes for which `keep(value)` holds are sent.
    """

    def __init__(self, keep: Callable[[object], bool] = lambda value: True) -> None:
        self._file, self._keep = io.BytesIO(), keep
        self.code: list[CodeType] = []
        super().__init__(self._file, protocol=5)

    def dumps(self, value: object) -> bytes:
        """The value as bytes."""
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name, which tracebacks need
            self.code.append(value)
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, ModuleType) and is_local(value):
            skipped = "__builtins__", "__loader__", "__spec__"
            contents = {name: item for name, item in vars(value).items() if name not in skipped}
            return ModuleType, (value.__name__,), {k: v for k, v in contents.items() if self._keep(v)}
        if not isinstance(value, type | FunctionType | _CACHED_FUNCTION):
            return NotImplemented
        module = sys.modules.get(value.__module__)
        if isinstance(value, _CACHED_FUNCTION):
            by_value = module is None or module.__name__ == "__main__" or is_local(module)
            return (_cached, (value.__wrapped__, value.cache_parameters())) if by_value else NotImplemented
        reduced = self._by_value(value, module) if is_local(module) else super().reducer_override(value)
        if reduced is NotImplemented or isinstance(value, FunctionType) or len(reduced) < 6:
            return reduced
        if value not in _copies:
            _originals.add(value)
        make, arguments, state, _, _, set_state = reduced
        return make, arguments, (set_state, state), None, None, _fill_class

    def _by_value(self, value: object, module: Any) -> Any:
        with _registry_lock:
            if module.__name__ in cloudpickle.list_registry_pickle_by_value():
                return super().reducer_override(value)
            cloudpickle.register_pickle_by_value(module)
            try:
                return super().reducer_override(value)
            finally:
                cloudpickle.unregister_pickle_by_value(module)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _fill_class(cls: type, state: tuple[Callable[[type, Any], object], Any]) -> None:
    """Give a class its attributes, unless it is the user's original that has come back with a result.

    cloudpickle would replace the original's methods by copies, cut off from the notebook's globals.
    """
    if cls not in _originals:
        _copies.add(cls)
        set_state, attributes = state
        set_state(cls, attributes)
