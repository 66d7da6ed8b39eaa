"""From the kernel's time since boot to the log's time since the epoch."""

import time


class Clock:
    """Follows the wall clock only when told to, so that a jump of it cannot pass for an agent's run time."""

    def __init__(self) -> None:
        self.set()

    def set(self) -> None:
        self._offset = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)

    def at(self, since_boot: int) -> int:
        return (since_boot + self._offset) // 1_000_000

    def now(self) -> int:
        return self.at(time.clock_gettime_ns(time.CLOCK_BOOTTIME))
