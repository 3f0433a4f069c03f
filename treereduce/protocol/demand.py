"""Which steps of the plan have to be evaluated, given the values that exist now.

This is all there is to recovery. When a value is lost, the step that makes it is wanted again, unless
something above it survives; and so on down, to the first values that some engine still has.
"""

from collections.abc import Iterator

from treereduce.plan import Plan


class Demand:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.exists = [value < plan.chunks for value in range(len(plan.values))]
        self.wanted = [False] * len(plan.steps)
        self._lacking = [sum(not self.exists[value] for value in step.inputs) for step in plan.steps]
        self._owed = [0] * len(plan.steps)  # outputs that are needed and do not exist
        for root in plan.roots:
            list(self._owe(root, +1))

    def needed(self, value: int) -> bool:
        consumer = self._plan.consumer.get(value)
        return consumer is None or self.wanted[consumer]

    def supplied(self, step: int) -> bool:
        return not self._lacking[step]

    def ready(self, step: int) -> bool:
        return self.wanted[step] and not self._lacking[step]

    def set(self, value: int, exists: bool) -> list[int]:
        """Record whether some node has a partial. Returns the steps for which that changes something."""
        if self.exists[value] == exists:
            return []
        self.exists[value] = exists
        change = -1 if exists else +1
        touched = list(self._owe(value, change)) if self.needed(value) else []
        if (consumer := self._plan.consumer.get(value)) is not None:
            self._lacking[consumer] += change
            touched.append(consumer)
        return touched

    def _owe(self, value: int, change: int) -> Iterator[int]:
        stack = [value]
        while stack:
            step = self._plan.producer[stack.pop()]
            self._owed[step] += change
            if self.wanted[step] != (self._owed[step] > 0):
                self.wanted[step] = not self.wanted[step]
                stack += [below for below in self._plan.steps[step].inputs if not self.exists[below]]
                yield step
