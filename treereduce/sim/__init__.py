"""The production protocols on a virtual clock and a virtual network."""

from treereduce.sim.overlay import Overlay

__all__ = ["Overlay"]
