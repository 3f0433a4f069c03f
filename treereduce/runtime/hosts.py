"""`hosts=`: the PCs to start engines on, from a list, a mapping or a file."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from treereduce.errors import UsageError, whole_number

MAX_ENGINES = 256  # on one machine
MAX_HOSTS = 1000
LONGEST_FILE = 1 << 20
# Neither part may start with a dash, which ssh would take for an option.
PLACE = re.compile(r"(?:(?P<user>\w[\w.@\\-]*)@)?(?P<name>\w[\w.-]{0,252})(?::(?P<port>\d{1,5}))?")
EXAMPLE = "[user@]host[:port] [engines] [python=PATH]"

Hosts = str | os.PathLike[str] | Iterable[str] | Mapping[str, int]


class PC(NamedTuple):
    name: str
    user: str | None = None
    port: int | None = None
    engines: int | None = None  # None for as many as suit it
    python: str | None = None


def read_hosts(hosts: Any, engines: int | None = None, python: str | None = None) -> list[PC]:
    """`engines` and `python` hold for the PCs that do not give their own."""
    if isinstance(hosts, str | os.PathLike):
        lines = [(f"{hosts}, line {n}", line) for n, line in enumerate(_read(Path(hosts)), start=1)]
    elif isinstance(hosts, Mapping):
        lines = [
            ("hosts=", f"{host} {whole_number(f'The engines of {host}', n)}") for host, n in hosts.items()
        ]
    elif isinstance(hosts, Iterable):
        lines = [("hosts=", line) for line, _ in zip(hosts, range(MAX_HOSTS + 1), strict=False)]
    else:
        raise UsageError(f"hosts= takes a list of host names or the path of a hosts file, not {hosts!r}.")
    pcs: dict[str, PC] = {}
    for where, line in lines:
        pc = _parse(where, line, PC("", engines=engines, python=python))
        if pc and pcs.setdefault(pc.name, pc) is not pc:
            raise UsageError(f"{where}: {pc.name} is listed twice. For two engines, write `{pc.name} 2`.")
    if not 0 < len(pcs) <= MAX_HOSTS:
        raise UsageError(f"hosts= must name from 1 to {MAX_HOSTS:,} hosts.")
    return list(pcs.values())


def _read(path: Path) -> list[str]:
    try:
        with path.expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(LONGEST_FILE + 1)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read the hosts file {path}: {error}. If it is a host's name, put it in a list."
        ) from None
    if len(text) > LONGEST_FILE:
        raise UsageError(f"{path} is too long for a hosts file, which has one line for each PC.")
    return text.splitlines()


def _parse(where: str, line: Any, pc: PC) -> PC | None:
    malformed = UsageError(f"{where}: {line!r:.200} does not have the form {EXAMPLE}.")
    if not isinstance(line, str):
        raise malformed
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape = True, ""  # a backslash belongs to a Windows path
    try:
        words = list(lexer)
    except ValueError:
        raise malformed from None
    if not words:
        return None
    if not (place := PLACE.fullmatch(words[0])):
        raise malformed
    port = place["port"] and whole_number(f"{where}: the port", int(place["port"]), most=65535)
    pc = pc._replace(name=place["name"], user=place["user"], port=port or None)
    for word in words[1:]:
        if count := re.fullmatch(r"(?:engines=)?([0-9]{1,9})", word):
            pc = pc._replace(engines=whole_number(f"{where}: engines", int(count[1]), most=MAX_ENGINES))
        elif word.startswith("python="):
            pc = pc._replace(python=word.removeprefix("python="))
        else:
            raise malformed
    return pc
