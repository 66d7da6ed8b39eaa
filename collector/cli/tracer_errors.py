"""Brings the tracer's standard error to that of the launcher of `trace -- CMD`.

The tracer can outlive the launcher. If it held the launcher's pipe open, that pipe's reader would wait for it. So the
tracer gets a pipe of its own, and a thread copies from it. A terminal or a file is handed over as it is.
"""

import os
import select
import stat
import threading


class TracerErrors:
    def __init__(self) -> None:
        self._reading, self.descriptor = os.pipe()
        os.set_blocking(self._reading, False)
        self._lock = threading.Lock()
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()
        if not (stat.S_ISFIFO(mode := os.fstat(2).st_mode) or stat.S_ISSOCK(mode)):
            os.dup2(2, self.descriptor, inheritable=False)

    def flush(self) -> bool:
        """Copies all that the tracer has written so far. Returns whether more can come."""
        with self._lock:
            try:
                while text := os.read(self._reading, 4096):
                    os.write(2, text)
            except OSError as error:
                return isinstance(error, BlockingIOError)
            return False

    def finish(self) -> None:
        """Gives a tracer that is exiting a moment for its last words."""
        self._copier.join(1)
        self.flush()

    def _copy(self) -> None:
        while self.flush():
            select.select([self._reading], [], [])
