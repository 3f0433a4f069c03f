import itertools
import json

from tests.trace.scripts import Script, recovery


def test_pandas_has_a_row_for_each_bar():
    frame = recovery().trace.to_pandas()
    maps = frame[frame.phase == "map"]
    assert maps[["engine", "rank", "why", "lost", "seconds"]].values.tolist() == [
        [1, 1, "plan", True, 1],
        [0, 0, "plan", False, 1],
        [0, 1, "redo", False, 1],
    ]


def test_perfetto_slices_of_a_thread_never_overlap_and_every_flow_ends(tmp_path):
    Script(6, engines=3).play().trace.save_perfetto(tmp_path / "run.json")
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    slices = sorted((e["tid"], e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X")
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in itertools.pairwise(slices))
    assert sum(e["name"] == "map" and e["dur"] == 1e6 for e in events) == 6
    starts, ends = ([e["id"] for e in events if e["ph"] == kind] for kind in "sf")
    assert starts == ends != []
    assert {"name": "engine 2"} in [e["args"] for e in events if e["name"] == "process_name"]
