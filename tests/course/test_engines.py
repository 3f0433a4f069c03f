import psutil
import pytest

import treereduce as tr
from treereduce.course import fresh_cluster


def test_a_cluster_is_mended_while_it_fits_and_closed_when_it_does_not():
    with fresh_cluster(2) as first:
        run = first.submit(tr.jobs.word_count(), ["a b"], pace=600)
        first.engines[1].kill()
        assert fresh_cluster(2) is first
        assert len(first.engines.alive) == 2
        with pytest.raises(tr.RunCancelled):
            run.result()

        with fresh_cluster(2, detector=tr.Detector(timeout=30)) as second:
            assert (first.state, second.state) == ("closed", "running")
    with fresh_cluster(2, detector=tr.Detector(timeout=30)) as third:
        assert third.state == "running"


def test_a_cluster_that_was_left_under_the_name_makes_way(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with tr.Cluster(1, name="course test", detach=True) as left:
        engine = psutil.Process(left.engines[0].pid)
        with fresh_cluster(1, name="course test", detach=True) as fresh:
            assert fresh.state == "running"
            assert not psutil.wait_procs([engine], timeout=20)[1]
