"""From the kernel's time since boot to the log's time since the epoch."""

import time

_MOST_BACK_NS = 500_000_000  # at one setting, of which there is one a second
_SHORTEST_SUSPEND_NS = 1_000_000_000


class Clock:
    """Follows the wall clock only when told to, so that a jump of it cannot pass for an agent's run time."""

    def __init__(self) -> None:
        self._offset = _boot_in_wall_time()
        self._suspended = _time_suspended()

    def set(self) -> None:
        """Follows the wall clock.

        When that goes back, this clock only slows down: the log's time must not go back, and timers must keep running.
        """
        self._offset = max(_boot_in_wall_time(), self._offset - _MOST_BACK_NS)

    def was_suspended(self) -> bool:
        """Whether the host has been suspended since the last call."""
        before, self._suspended = self._suspended, _time_suspended()
        return self._suspended - before >= _SHORTEST_SUSPEND_NS

    def at(self, since_boot: int) -> int:
        return (since_boot + self._offset) // 1_000_000

    def now(self) -> int:
        return self.at(time.clock_gettime_ns(time.CLOCK_BOOTTIME))


def _boot_in_wall_time() -> int:
    return time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _time_suspended() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()
