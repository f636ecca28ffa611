"""Measures memory, for programs that tests start in a new process."""

import re
from pathlib import Path


def peak_bytes():
    """The most that this process has had in memory.

    `resource.getrusage` would not do: on Linux, a new process inherits its parent's `ru_maxrss`.
    """
    status = Path("/proc/self/status").read_text()
    return int(re.search("VmHWM:(.*)kB", status)[1]) * 1024
