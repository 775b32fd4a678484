"""The highest that a changing number has lately been."""

import math


class Peaks:
    """Each value stands until the next is noted. Holds at most one entry for each value."""

    __slots__ = ("_steps",)

    def __init__(self, value: int = 0) -> None:
        self._steps = [(value, math.inf)]  # falling values, each with when it last stood

    def note(self, value: int, now: float) -> None:
        steps = self._steps
        steps[-1] = steps[-1][0], now
        while steps and steps[-1][0] <= value:
            steps.pop()
        steps.append((value, math.inf))

    def highest(self, now: float, seconds: float) -> tuple[int, float]:
        """The peak of the last `seconds`, and in how many seconds it lapses unless renewed."""
        return next((v, at + seconds - now) for v, at in self._steps if at + seconds > now)
