"""Limits that a decoder process sets on itself."""

import signal
import sys
from pathlib import Path


def set_resource_limits(memory_bytes: int | None, cpu_seconds: float) -> None:
    """Allow this much more address space (Linux) and CPU time (Unix). None and 0 remove the limits."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # SIGPROF's default action ends the process.
    if sys.platform == "linux":
        import resource

        limit = hard_limit = resource.getrlimit(resource.RLIMIT_AS)[1]
        if memory_bytes is not None:
            limit = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize() + memory_bytes
            limit = limit if hard_limit == resource.RLIM_INFINITY else min(limit, hard_limit)
        resource.setrlimit(resource.RLIMIT_AS, (limit, hard_limit))
