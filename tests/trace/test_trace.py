import pickle
import subprocess
import sys

import pytest

from tests.trace.scripts import hostile, recovery
from treereduce.errors import TraceError, UsageError
from treereduce.trace.trace import Trace, load_trace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.trace"


@pytest.mark.parametrize("script", [recovery, hostile])
def test_a_saved_trace_loads_as_it_was(script, path):
    trace = script().trace
    trace.save(path)
    assert load_trace(path).events == trace.events


def test_a_trace_cut_anywhere_gives_the_events_before_the_cut(path):
    trace = recovery().trace
    text = trace.dumps()
    for cut in range(text.index('"kind":"role"'), len(text) - 2, 37):
        path.write_text(text[:cut])
        loaded = load_trace(path)
        assert loaded.events == trace.events[: text.count("\n", 0, cut + 1) - 1]
        assert loaded.timeline().state == "running"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version":1', '"version":99', "version 99"),
        ('"kind":"fault"', '"kind":"fault', r"line \d+, is not an event"),
        ('"t":6,', '"t":NaN,', "is not an event"),
        ('"t":6,', '"t":1e999,', "is not an event"),
        ('"t":6,', '"t":"six",', r"Event \d+ of the trace is damaged"),
        ('"step":2', '"step":99', "damaged"),
        ('"phase":"map"', '"phase":"<b>"', "damaged"),
        ('"steps":[["map"', '"stops":[["map"', "Event 1 "),
    ],
)
def test_a_bad_trace_gets_an_error_that_names_the_file(path, old, new, words):
    path.write_text(recovery().trace.dumps().replace(old, new))
    with pytest.raises(TraceError, match=rf"run\.trace.*{words}"):
        load_trace(path)


def test_a_pickle_is_refused_and_not_run(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    path.write_bytes(pickle.dumps(Trap()))
    with pytest.raises(TraceError, match="is not a trace"):
        load_trace(path)
    assert not (tmp_path / "sprung").exists()


def test_paths_that_cannot_work(path):
    with pytest.raises(TraceError, match="Cannot read"):
        load_trace(path)
    with pytest.raises(UsageError, match="Cannot write"):
        recovery().trace.save(path / "inside")


def test_a_subscriber_hears_until_it_unsubscribes():
    trace, heard = Trace(), []
    unsubscribe = trace.subscribe(lambda: heard.append(len(trace.events)))
    trace.extend([{}, {}])
    unsubscribe()
    trace.extend([{}])
    assert heard == [2]


def test_importing_a_trace_imports_no_drawing_library():
    code = "import sys, treereduce.trace.trace; print({'anywidget', 'pandas', 'plotly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
