"""Loaded by workers under libfaketime, whose 0.9.10 makes `time.sleep` fail with EINVAL.

It shifts the deadline of `clock_nanosleep` even on a monotonic clock that it was told to leave be.
"""

import select
import time

time.sleep = lambda seconds: select.select([], [], [], seconds)
