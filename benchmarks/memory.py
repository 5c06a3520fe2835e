"""Reads a running process's memory from /proc."""

from pathlib import Path


def peak_bytes(pid: int) -> int:
    """Its own peak alone: the figure of wait4 includes the parent's."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
