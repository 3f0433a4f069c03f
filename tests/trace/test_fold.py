import json

import pytest

from tests.trace.scripts import Script, recovery
from treereduce.errors import TraceError
from treereduce.trace.fold import fold


def test_deltas_add_up_to_the_whole_and_carry_only_news():
    events = recovery().trace.events
    folded, seen, sent = fold(events[:1]), {}, 0
    for event in events[1:]:
        folded.feed([event])
        for name, sheet in json.loads(json.dumps(folded.timeline.export(whole=False)))["sheets"].items():
            seen.setdefault(name, {}).update((row[0], row) for row in sheet["rows"])
            sent += len(sheet["rows"])
    whole = json.loads(json.dumps(fold(events).timeline.export(whole=True)))["sheets"]
    rows = {name: sheet["rows"] for name, sheet in whole.items() if sheet["rows"]}
    assert {name: list(sheet.values()) for name, sheet in seen.items()} == rows
    assert sent < 3 * sum(map(len, rows.values()))
    assert folded.timeline.export(whole=False)["sheets"] == {}


def test_lulls_are_the_quiet_parts_of_a_pause():
    script = Script().add(2, "control", paused=True, pace=1, why=None)
    script.add(30, "belief", engine=0, suspects=[], silence=[])
    script.begin(60, 0, 0, "map")
    script.add(90, "control", paused=False, pace=1, why=None)
    assert [(lull.start, lull.end) for lull in script.trace.timeline().lulls] == [(2, 60), (61, 90)]


def test_an_unknown_kind_of_event_is_passed_over():
    assert Script().add(1, "novelty").finish(2).trace.timeline().state == "done"


def test_an_empty_trace_has_nothing_to_show():
    with pytest.raises(TraceError, match="nothing to show"):
        fold([])
