"""The configuration's sections. Each is a frozen dataclass, kept beside the code that obeys it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from analyzer.config import DetectionConfig
from collector.masking import MaskingConfig
from collector.providers.prices import Price


@dataclass(frozen=True)
class Config:
    detection: DetectionConfig = field(default_factory=DetectionConfig)
    prices: Mapping[str, Price] = field(default_factory=dict)
    masking: MaskingConfig = field(default_factory=MaskingConfig)
