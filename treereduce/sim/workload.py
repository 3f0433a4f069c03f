"""What a simulated job costs. It has no data: only sizes and times."""

from bisect import bisect
from dataclasses import dataclass
from itertools import chain
from math import log
from typing import NamedTuple

from treereduce.errors import UsageError, real_number
from treereduce.plan import Step
from treereduce.protocol.orders import Blob
from treereduce.sim.world import Evaluated

MB = 1e6


class Cover(NamedTuple):
    """Stands in for the content of a chunk or a partial."""

    input_bytes: float
    key_share: float = 1.0


@dataclass(frozen=True)
class Workload:
    """A job's costs on an engine of speed 1. The defaults are a plain word count on English text.

    map_s_per_mb: seconds to map a megabyte of input.
    keys_per_mb, growth: m megabytes hold keys_per_mb × m^growth distinct keys (Heaps' law). A growth of
        0 is a fixed set of keys, text has about 0.5, and 1 means that no key comes twice.
    key_factors: corrections to that law as (megabytes, factor). Between two the factor is interpolated,
        and beyond the ends it stays. Calibration fills them in.
    bytes_per_key, table_bytes: a partial's size is table_bytes + keys × bytes_per_key.
    sort_s_per_key, merge_s_per_key, reduce_s_per_key: seconds for each key that enters that phase.
    step_s: seconds that any step takes besides.
    jitter: how much a step's time varies by chance: the standard deviation of its logarithm.
    """

    map_s_per_mb: float = 0.1
    keys_per_mb: float = 15_000
    growth: float = 0.5
    bytes_per_key: float = 20
    table_bytes: float = 0
    sort_s_per_key: float = 1e-6
    merge_s_per_key: float = 0.5e-6
    reduce_s_per_key: float = 0.5e-6
    step_s: float = 0.001
    jitter: float = 0.02
    key_factors: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "key_factors":
                real_number(name, value, most=1 if name in ("growth", "jitter") else 1e12)
        try:
            factors = [(size, factor) for size, factor in self.key_factors]
        except (TypeError, ValueError):
            raise UsageError(
                f"key_factors takes pairs of megabytes and a factor, not {self.key_factors!r}."
            ) from None
        for number in chain.from_iterable(factors):
            real_number("Each number in key_factors", number, least=1e-9, most=1e12)
        object.__setattr__(self, "key_factors", tuple(sorted(factors)))

    @property
    def s_per_key(self) -> float:
        """Sort, Merge and Reduce together."""
        return self.sort_s_per_key + self.merge_s_per_key + self.reduce_s_per_key

    def keys(self, input_bytes: float) -> float:
        """How many distinct keys that much input has."""
        megabytes = input_bytes / MB
        return (
            self.keys_per_mb * float(megabytes**self.growth) * self._factor(megabytes) if megabytes else 0.0
        )

    def _factor(self, megabytes: float) -> float:
        factors, place = self.key_factors, bisect(self.key_factors, megabytes, key=lambda pair: pair[0])
        if not 0 < place < len(factors):
            return factors[min(place, len(factors) - 1)][1] if factors else 1.0
        (small, before), (large, after) = factors[place - 1 : place + 1]
        return before + (after - before) * log(megabytes / small) / log(large / small)

    def partial_bytes(self, keys: float) -> int:
        """The size of a partial with that many keys."""
        return round(self.table_bytes + keys * self.bytes_per_key)

    def evaluate(self, step: Step, inputs: list[Cover], speed: float) -> Evaluated:
        """The phases and the outputs of a step."""
        covered = sum(cover.input_bytes for cover in inputs)
        entering = sum(self.keys(cover.input_bytes) * cover.key_share for cover in inputs)
        phases = [("sort", self.sort_s_per_key * entering)]
        if step.kind != "split":
            phases += [
                ("merge", self.merge_s_per_key * entering),
                ("reduce", self.reduce_s_per_key * entering),
            ]
        if step.kind == "map":
            phases.insert(0, ("map", self.map_s_per_mb * covered / MB))
        phases[0] = phases[0][0], phases[0][1] + self.step_s
        parts, keys = len(step.outputs), self.keys(covered) * inputs[0].key_share
        output = Blob(self.partial_bytes(keys / parts), Cover(covered, inputs[0].key_share / parts))
        return Evaluated([(name, seconds / speed) for name, seconds in phases], [output] * parts, round(keys))
