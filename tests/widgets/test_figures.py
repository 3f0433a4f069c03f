import numpy as np
import pytest

from tests.trace.scripts import Script, election, hostile, recovery
from treereduce.errors import UsageError
from treereduce.trace.view import compare


def layers(figure):
    return {layer.name: layer for layer in figure.data if layer.name}


def test_the_figure_shows_the_recovery():
    drawn = layers(recovery().trace.gantt())
    assert {"map", "wait", "lost", "redone", "unnoticed", "suspected", "dead", "transfer"} <= set(drawn)
    for name, row, start, end in [("lost", 2, 1, 5), ("redone", 1, 9, 13), ("suspected", 2, 7, 8)]:
        layer = drawn[name]
        assert (round(np.nanmean(layer.y)), np.nanmin(layer.x), np.nanmax(layer.x)) == (row, start, end)


def test_the_figure_shows_who_was_master_when():
    figure = election().finish(5).trace.gantt()
    reigns = layers(figure)["master"]
    assert [(reigns.x[i], reigns.x[i + 1]) for i in (0, 6)] == [(0, 2), (3, 5)]
    lanes = figure.layout.yaxis.ticktext
    assert [lanes[round(reigns.y[i] + 0.5)] for i in (0, 6)] == ["notebook", "engine 1"]


def test_a_large_run_shows_some_lanes_and_says_so():
    trace = Script(100).play().trace
    assert "64 of 101 lanes shown" in trace.gantt().layout.annotations[0].text
    assert trace.gantt(engines=[98, 99]).layout.yaxis.ticktext == ("engine 98", "engine 99")
    with pytest.raises(UsageError, match="no engine 100"):
        trace.gantt(engines=[100])


def test_compared_runs_share_one_time_axis_and_one_legend():
    figure = compare(Script(6).play().trace, recovery(simulated=True).trace, names=["calm", "kill"])
    assert figure.layout.xaxis.matches == "x2"
    calm, kill = (note.text for note in figure.layout.annotations)
    assert "calm" in calm and "simulated" not in calm and "simulated" in kill
    assert [layer.name for layer in figure.data if layer.showlegend].count("map") == 1


@pytest.mark.parametrize("call", [compare, lambda: compare([1]), lambda: compare(recovery().trace, names=[])])
def test_compare_refuses_what_it_cannot_draw(call):
    with pytest.raises(UsageError, match="compare"):
        call()


def test_text_stays_text():
    heading = hostile().trace.gantt().layout.annotations[0].text
    assert "&lt;/script&gt;&lt;img" in heading and "$" not in heading
