"""Mounted over collector/root/bpf in a test's isolation, so that no collector there has the code to load BPF."""
