"""How many workers a study gets. This imports nothing heavy."""

from typing import Any

from tradewind import jobs


def worker_count(settings: Any, jobs_to_run: int, data_bytes: int = 0) -> int:
    if settings.device == "gpu" or settings.cluster:
        return 1
    if settings.workers is None and settings.agent == ("direct",) and jobs_to_run <= 24:
        return 1  # these take less time than a process takes to start
    return min(settings.workers or jobs.affordable_workers(data_bytes), jobs_to_run)


def call_in(settings: Any) -> None:
    """Start the workers of a study, which trains on two windows at least."""
    jobs.warm_up(worker_count(settings, 2 * settings.seeds * settings.blocks), "tradewind.study.worker")
