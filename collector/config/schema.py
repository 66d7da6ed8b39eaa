"""The configuration's sections. Each is a frozen dataclass, kept beside the code that obeys it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Config:
    pass
