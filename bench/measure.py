"""Time whole processes, and watch their memory."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

# As a user's shell has it: the tools of this environment, with Python's bytecode cache and output buffer on
ENV = {key: value for key, value in os.environ.items() if key not in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")}
ENV["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{ENV['PATH']}"


class Run(NamedTuple):
    seconds: float
    output: str
    megabytes: float = 0  # The peak of the resident memory of the process and its workers, added up
    largest: float = 0  # The peak of any one of them
    own_cpu: float = 0  # The seconds of CPU time that the process took itself
    workers_cpu: float = 0


def with_volumes_of(size: int) -> list[str]:
    """The command `rq`, but writing volumes of this size."""
    code = f"import rq.cli, rq.store.volumes; rq.store.volumes.VOLUME_SIZE = {size}; rq.cli.main()"
    return [sys.executable, "-c", code]


def run(command: list[str], each_tick: Callable[[], None] | None = None) -> Run:
    """Memory is watched only with `each_tick`, since watching takes time from the command."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started, cpu_before = time.perf_counter(), _cpu_of_children()
        peak = largest = own_cpu = 0
        process = psutil.Popen(command, stdout=output, stderr=errors, stdin=subprocess.DEVNULL, env=ENV)
        while each_tick and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                own_cpu = process.cpu_times().user + process.cpu_times().system
                sizes = [member.memory_info().rss for member in [process, *process.children(True)]]
                peak, largest = max(peak, sum(sizes)), max(largest, *sizes)
            each_tick()
            time.sleep(0.1)
        status = process.wait()
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status > 1:
            raise SystemExit(f"{command} failed: {errors.read().decode()}")
        workers_cpu = _cpu_of_children() - cpu_before - own_cpu
        return Run(seconds, output.read().decode(), peak / 1e6, largest / 1e6, own_cpu, workers_cpu)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def side_by_side(commands: list[list[str]], rounds: int) -> list[Run]:
    """The median of each. They take turns after a warm-up, so that a busy spell slows them alike."""
    warm = [run(command, lambda: None) for command in commands]
    times = [[run(command).seconds for command in commands] for _ in range(rounds)]
    medians = map(statistics.median, zip(*times, strict=True))
    # A command that ends within a few looks has not been seen at its peak
    return [
        Run(median, first.output, first.megabytes * (median > 0.3)) for first, median in zip(warm, medians, strict=True)
    ]
