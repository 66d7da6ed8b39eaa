"""What the flags of `collector trace` ask for."""

from dataclasses import dataclass, field

from collector import paths
from collector.capture.selection import Selection
from collector.config import Config


@dataclass(frozen=True)
class Options:
    config: Config = field(default_factory=Config)
    selection: Selection = field(default_factory=Selection)
    ssl: bool = True
    process: bool = True
    filters: dict[str, str] = field(default_factory=dict)  # by event type
    log_file: str = paths.LOG
    max_log_bytes: int | None = None  # None: never rotate
    content: str = "preview"
    action: str = "none"
    dry_run: bool = False
    duration: float | None = None
    quiet: bool = False
    launched: int = 0  # the pid of `trace -- CMD`'s command; the trace ends with it
