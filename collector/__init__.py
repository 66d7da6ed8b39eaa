"""Everything in Loopfuse that touches the host, the clock or the network."""

__version__ = "0.1.0"
