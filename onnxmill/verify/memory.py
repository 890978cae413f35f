"""Says whether a model's weights can fit in the memory that this process may use."""

import sys

import psutil


def spare_bytes() -> int:
    spare: int = psutil.virtual_memory().available
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_DATA)
        if limit != psutil.RLIM_INFINITY:
            spare = min(spare, limit - process.memory_info().data)
    return max(spare, 0)
