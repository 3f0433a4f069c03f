"""Whether a PC is fit to join a cluster. It is settled before any function is sent, and in plain JSON,
because bytecode of another Python version crashes the interpreter that loads it."""

import shutil
import sys
import tempfile
from typing import Any, Literal, NamedTuple

import psutil

# How many leading parts of each package's version must agree with the head's. With 0 it need only be there.
PACKAGES = {
    "treereduce": 3,
    "cloudpickle": 2,  # a pickled function calls its private helpers
    "ipyparallel": 1,
    "numpy": 1,  # an array pickled by 2 does not load in 1
    "pyarrow": 0,
    "numba": 0,
    "pyzmq": 0,
}
LEAST_DISK_BYTES = 100 << 20
AMPLE_DISK_BYTES = 2 << 30
ENGINE_BYTES = 512 << 20
MOST_ENGINES_UNASKED = 16
NOTABLE_OFFSET_S = 2.0

Level = Literal["ok", "warning", "fault"]


class Finding(NamedTuple):
    level: Level  # a fault keeps the PC out
    text: str


def faults(findings: list[Finding]) -> str:
    return " ".join(text for level, text in findings if level == "fault")


def survey() -> dict[str, Any]:
    """The facts about this machine that the checks judge."""
    folder = tempfile.gettempdir()
    return {
        "python": "{}.{}".format(*sys.version_info),
        "packages": {package: _version(package) for package in PACKAGES},
        "folder": folder,
        "disk": shutil.disk_usage(folder).free,
    }


def usual_engines() -> int:
    """One for each processor, as far as the free memory goes."""
    room = psutil.virtual_memory().available // ENGINE_BYTES
    return max(1, min(psutil.cpu_count() or 1, room, MOST_ENGINES_UNASKED))


def _version(package: str) -> str | None:
    from importlib import metadata  # slow to import, and a cluster on one machine needs none of this

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def judge(name: str, facts: dict[str, Any], head: dict[str, Any]) -> list[Finding]:
    """Compare a PC's `survey` with the head's."""
    python = check_python(name, facts["python"], head["python"])
    packages = _check_packages(name, facts["packages"], head["packages"]) if python.level == "ok" else []
    return [python, *packages, _check_disk(name, facts)]


def check_python(name: str, version: str, wanted: str) -> Finding:
    if version == wanted:
        return Finding("ok", f"Python {version}")
    return Finding(
        "fault",
        f"{name} runs Python {version} and the cluster runs {wanted}; functions cannot pass between the two. "
        f"Install treereduce there under Python {wanted}.",
    )


def _check_packages(name: str, versions: dict[str, str | None], head: dict[str, str | None]) -> list[Finding]:
    findings = []
    for package, parts in PACKAGES.items():
        version, wanted = versions.get(package), head[package]
        fix = f"Install version {wanted} there." if wanted else "Install it there."
        if version is None:
            findings.append(Finding("fault", f"{name} lacks {package}. {fix}"))
        elif wanted and version != wanted:
            level: Level = "warning" if version.split(".")[:parts] == wanted.split(".")[:parts] else "fault"
            findings.append(
                Finding(level, f"{name} has {package} {version} and the head has {wanted}. {fix}")
            )
    return findings or [Finding("ok", ", ".join(f"{package} {versions[package]}" for package in PACKAGES))]


def _check_disk(name: str, facts: dict[str, Any]) -> Finding:
    free = f"{facts['disk'] / 1e9:,.2f} GB free in {facts['folder']}"
    if facts["disk"] >= AMPLE_DISK_BYTES:
        return Finding("ok", free)
    level: Level = "fault" if facts["disk"] < LEAST_DISK_BYTES else "warning"
    return Finding(level, f"{name} has only {free}. Make room, or set TMPDIR there to a larger disk.")


def check_clock(name: str, offset_s: float) -> Finding:
    if abs(offset_s) < NOTABLE_OFFSET_S:
        return Finding("ok", f"The clock is within {abs(offset_s):.3f} s of the head's")
    way = "ahead of" if offset_s > 0 else "behind"
    return Finding(
        "warning",
        f"The clock of {name} is {abs(offset_s):,.0f} s {way} the head's. "
        "Charts are corrected, but a job that reads the time is not: turn on time synchronisation there.",
    )
