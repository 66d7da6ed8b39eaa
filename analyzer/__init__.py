"""Events in, alerts out. Needs no root, no BCC and no clock."""

from analyzer.config import DetectionConfig
from analyzer.core import Analyzer
from analyzer.incidents import Ongoing

__all__ = ["Analyzer", "DetectionConfig", "Ongoing"]
