"""The colours of every view. They follow Okabe and Ito, so colour-blind viewers can tell them apart."""

from typing import Final

COLOURS: Final = {
    "receive": "#e3b8d2",
    "map": "#0072b2",
    "sort": "#74c3f0",
    "merge": "#00875f",
    "reduce": "#f0cb3c",
    "send": "#cc79a7",
    "wait": "#d9dee5",
    "fault": "#d55e00",
    "suspected": "#e69f00",
    "dead": "#6b7280",
}
