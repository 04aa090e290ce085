"""How many workers there are, and that what goes wrong in one reaches the user."""

import sys
import traceback

import pytest

from rq.workers import Workers
from rq.workers.cores import core_count
from rq.workers.local import LocalPool
from rq.workers.process import WorkerDiedError

TASKS = """
import os, threading

class Unpicklable(Exception):
    def __init__(self):
        self.lock = threading.Lock()

def divide(task):
    yield 1 / task

def raise_unpicklable(_):
    raise Unpicklable

def crash(_):
    os.write(2, b"the library's last words")
    os._exit(3)
"""


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    (tmp_path / "worker_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "worker_tasks", raising=False)
    return __import__("worker_tasks")


def test_an_error_keeps_its_type_and_its_traceback(tasks):
    with pytest.raises(ZeroDivisionError) as raised:
        list(LocalPool(2).run(tasks.divide, [1, 0]))
    assert "yield 1 / task" in "".join(traceback.format_exception(raised.value))


def test_an_error_that_cannot_be_pickled_keeps_its_traceback(tasks):
    with pytest.raises(RuntimeError) as raised:
        list(LocalPool(1).run(tasks.raise_unpicklable, [1]))
    assert "raise Unpicklable" in "".join(traceback.format_exception(raised.value))


def test_a_crash_comes_with_what_the_worker_printed(tasks):
    with pytest.raises(WorkerDiedError, match=r"(?s)exit code 3.*the library's last words"):
        list(LocalPool(1).run(tasks.crash, [1]))


def test_a_task_that_the_worker_cannot_import(tasks, tmp_path):
    (tmp_path / "worker_tasks.py").write_text("import a_missing_library")
    with pytest.raises(WorkerDiedError, match="No module named 'a_missing_library'"):
        list(LocalPool(1).run(tasks.divide, [1]))


@pytest.mark.parametrize(
    "files, cores",
    [
        ({"proc/self/cgroup": "0::/job/step", "sys/fs/cgroup/job/cpu.max": "50000 100000"}, 1),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "250000 100000"}, 3),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        (
            {
                "proc/self/cgroup": "5:memory:/x\n4:cpu,cpuacct:/docker/abc",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "400000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            4,
        ),
        ({}, 64),
    ],
)
def test_a_cpu_quota_caps_the_cores(project, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in files.items():
        project.write(name, f"{text}\n")
    assert core_count(str(project.folder)) == cores


def test_jobs_come_from_the_flag_and_else_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("RQ_JOBS", "3")
    assert (Workers.chosen().here().size, Workers.chosen(5).here().size) == (3, 5)
    project.load([{}])
    assert "from 1 up" in project.run("find", env={"RQ_JOBS": "many"}, exit=2).err
    project.run("find", "--jobs", "0", exit=2)
