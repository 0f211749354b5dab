"""Time a whole command in a new process, and watch its memory."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

PANELS = Path(__file__).parents[2] / "shared/data/panels"


class Timing(NamedTuple):
    seconds: float
    peak_gb: float
    """Of the largest single process."""


def _watch(process, sizes):
    while process.is_running():
        with contextlib.suppress(psutil.Error):
            sizes.extend(each.memory_info().rss for each in [process, *process.children(recursive=True)])
        time.sleep(0.25)


@contextlib.contextmanager
def on_cores(count):
    """Processes that start inside this get only `count` cores. It needs Linux."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def python(*arguments, cache=None) -> Timing:
    """With no `cache` folder the compile cache is empty. The trial ledger is always a scratch one."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        environment = os.environ | {
            "TRADEWIND_CACHE_DIR": str(cache or scratch),
            "TRADEWIND_DATA_DIR": scratch,
        }
        command, sizes, started = [sys.executable, *map(str, arguments)], [0], time.perf_counter()
        process = subprocess.Popen(command, cwd=scratch, env=environment, stdout=output, stderr=output)
        threading.Thread(target=_watch, args=(psutil.Process(process.pid), sizes), daemon=True).start()
        process.wait()
        seconds = time.perf_counter() - started
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"{command} failed:\n{output.read()}")
    return Timing(seconds, max(sizes) / 1e9)


def tradewind(*arguments, **options) -> Timing:
    return python("-m", "tradewind", *arguments, **options)
