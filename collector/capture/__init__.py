"""Load BPF, find and attach TLS code, drain the ring, track processes and sockets."""
