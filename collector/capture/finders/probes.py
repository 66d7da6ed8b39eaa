"""What a finder says about a file: where to probe it, and with which BPF function."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Probe:
    offset: int  # in the file, at the start of an instruction
    function: str  # a function of bpf/tls*.c whose name starts with "tls_on_"
    at_return: bool = False  # a return probe; never for Go, whose stacks move


@dataclass(frozen=True, slots=True)
class Found:
    """One TLS stack in one file."""

    stack: str  # openssl, boringssl, gnutls, nss, go or rustls
    probes: list[Probe] = field(default_factory=list)
    by_structure: bool = False  # found without symbols, so a guess until traffic confirms it
    problem: str = ""  # why the stack, or a part of it, cannot be read
