"""The production protocols on a virtual clock and a virtual network."""

from treereduce.sim.calibration import Calibration, calibrate
from treereduce.sim.networks import Lan, OneMachine, TransitStub
from treereduce.sim.overlay import Overlay
from treereduce.sim.run import SimulatedRun
from treereduce.sim.simulation import simulate
from treereduce.sim.sweeps import Sweep, sweep
from treereduce.sim.workload import Workload

__all__ = [
    "Calibration",
    "Lan",
    "OneMachine",
    "Overlay",
    "SimulatedRun",
    "Sweep",
    "TransitStub",
    "Workload",
    "calibrate",
    "simulate",
    "sweep",
]
