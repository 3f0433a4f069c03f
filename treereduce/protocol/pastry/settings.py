"""The parameters of an overlay. Every node of one overlay must be given the same."""

from dataclasses import dataclass

from treereduce.errors import UsageError, whole_number


@dataclass(frozen=True)
class Settings:
    """Pastry's parameters, with the papers' values. `b=1, leaf_set=2` gives a dozen nodes several hops."""

    b: int = 4  # bits in a digit: a route takes about log2(nodes) / b hops
    leaf_set: int = 16  # |L|: routing survives any loss of fewer than |L| / 2 adjacent nodes
    neighbourhood: int = 32  # |M|: how many of the nearest nodes, by delay, are remembered
    copies: int = 3  # k: how many nodes hold each record
    seed: int = 0  # a node's id is a hash of this and its number

    def __post_init__(self) -> None:
        limits = {"b": (1, 8), "leaf_set": (2, 64), "neighbourhood": (0, 128), "copies": (1, 65)}
        for name, (least, most) in limits.items():
            # Stored as plain ints: numpy's would overflow on a 128-bit id.
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least=least, most=most))
        object.__setattr__(self, "seed", whole_number("seed", self.seed, least=0))
        if self.leaf_set % 2:
            raise UsageError(f"leaf_set must be even, with half on each side of a node, not {self.leaf_set}.")
        if self.copies > self.leaf_set + 1:
            raise UsageError(
                f"copies={self.copies} do not fit on one node and its {self.leaf_set} leaves. "
                "Ask for fewer copies or a larger leaf_set."
            )
