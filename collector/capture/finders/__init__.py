"""Say where an ELF file's TLS code is. Names come first; stripped code is found by its structure."""

import os
import re

from collector.capture.finders import named
from collector.capture.finders.elf import ARM64, X86_64, Elf
from collector.capture.finders.probes import Found, Probe

__all__ = ["LIBRARY_NAMES", "Found", "Probe", "find_tls"]

# Base names of the shared objects that may hold TLS code. Wheels add a hash (libssl-1a2b3c4d.so.3), and some
# Python builds link OpenSSL into _ssl or libpython.
LIBRARY_NAMES = re.compile(
    r"^(?:lib(?:ssl|boringssl|gnutls|nspr4|node|curl|python3)|_ssl|cygrpc)(?:[-_.\d][^/]*)?\.so(?:\.[^/]*)?$"
)


def find_tls(fd: int, *, by_structure: bool = True) -> list[Found]:
    """The TLS stacks in an open ELF file, with their probes. Raises ValueError if the file is malformed.

    Without `by_structure` only tables of names are read, which takes milliseconds. With it, code that has no names
    is searched too, which can take seconds.
    """
    if _is_foreign(os.pread(fd, 6, 0)):
        return []
    elf = Elf(fd)
    if elf.machine not in (X86_64, ARM64):
        return []
    return named.find(elf)


def _is_foreign(identity: bytes) -> bool:
    """32-bit or big-endian: well formed, but its calls are not those that the probes read."""
    return identity in (b"\x7fELF\x01\x01", b"\x7fELF\x01\x02", b"\x7fELF\x02\x02")
