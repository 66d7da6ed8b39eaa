"""Bytes in, messages out, with no I/O."""
