"""A folder with dumps and a database, driven through the real command or the Python API. All data is synthetic."""

import fcntl
import json
import os
import pty
import re
import shutil
import signal
import sqlite3
import struct
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from unittest import mock

import pytest

import rq
import rq.cli
from rq.core.paths import main_file

ROOT = Path(__file__).parent.parent
_UNSET = (
    "RQ_DB",
    "RQ_JOBS",
    "RQ_RAY",
    "COLUMNS",
    "LINES",
    "NO_COLOR",
    "LESS",
    "PYTHONUNBUFFERED",
    "PYTHONDONTWRITEBYTECODE",
)
ENV = {key: value for key, value in os.environ.items() if key not in _UNSET}
ENV["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{ENV['PATH']}"


def record(**changes):
    return {"input": "q", "output": "a", "score": 1.0, "step": 1} | changes


def jsonl(records):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in records).encode()


def _refuse(constant):
    raise AssertionError(f"not strict JSON: {constant}")


def _heed_ctrl_c():
    """A shell's background job ignores SIGINT, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class _Process(subprocess.Popen):
    def __exit__(self, failure, *details):
        if failure:
            self.kill()  # Waiting for it could take for ever
        super().__exit__(failure, *details)


def _run_in_this_process(arguments, folder, env, stdin):
    """Saves starting Python. The streams are real files, and what the command changes in the process is put back."""
    with ExitStack() as stack:
        streams = {
            name: stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace"))
            for name in ("stdin", "stdout", "stderr")
        }
        os.pwrite(streams["stdin"].fileno(), stdin, 0)
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.enter_context(chdir(folder))
        stack.enter_context(mock.patch.dict(os.environ, env, clear=True))
        stack.enter_context(mock.patch.multiple(sys, argv=arguments, **streams))
        try:
            status = rq.cli.run()
        except SystemExit as leaving:
            status = leaving.code
        for stream in streams.values():
            stream.seek(0)
        return subprocess.CompletedProcess(
            arguments, status, streams["stdout"].buffer.read(), streams["stderr"].buffer.read()
        )


class Project:
    is_folder = False  # Set by --folders

    def __init__(self, folder, is_folder=False):
        folder.mkdir(exist_ok=True)
        self.folder = folder.resolve()
        if is_folder or self.is_folder:
            (self.folder / "rq.db").mkdir(exist_ok=True)
        self.db = rq.connect(self.folder / "rq.db", ray="")
        self.started = []

    def write(self, name, content):
        """Bytes and text as they are; a list as JSON Lines; a dict as JSON."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = jsonl(content)
        elif isinstance(content, dict):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def ingest(self, *names, **options):
        return self.db.ingest([self.folder / name for name in names or ["exp"]], **options)

    def load(self, records, name="exp/1.jsonl", **options):
        self.write(name, [record(**changes) for changes in records])
        return self.ingest(name.partition("/")[0], **options)

    def values(self, keys, **filters):
        """One key gives a list of values, and several a list of tuples."""
        rows = [tuple(getattr(rollout, key) for key in keys.split()) for rollout in self.db.find(**filters)]
        return rows if " " in keys else [row[0] for row in rows]

    def run(self, *arguments, exit=0, stdin=b"", env=None, through=(), **options):
        """In this process, unless it is to run `through` another program, with other modules or other limits."""
        arguments, env = ["rq", *map(str, arguments)], env or {}
        if through or options or "PYTHONPATH" in env:
            done = subprocess.run(
                [*through, *arguments],
                cwd=self.folder,
                env=ENV | env,
                input=stdin,
                capture_output=True,
                timeout=120,
                **options,
            )
        else:
            done = _run_in_this_process(arguments, self.folder, ENV | env, stdin)
        done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode()
        assert "Traceback" not in done.err, done.err
        assert exit in (None, done.returncode), done.err
        return done

    def rows(self, *arguments, **options):
        lines = self.run(*arguments, **options).out.split("\n")
        return [json.loads(line, parse_constant=_refuse) for line in lines if line]

    def start(self, *arguments, env=None, through=()):
        command, env = [*through, "rq", *map(str, arguments)], ENV | (env or {})
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        self.started.append(_Process(command, cwd=self.folder, env=env, preexec_fn=_heed_ctrl_c, **pipes))
        return self.started[-1]

    @property
    def main_file(self):
        return Path(main_file(self.db.path))

    def volumes(self):
        return sorted(Path(self.db.path, "volumes").glob("*"))

    def stored_bytes(self):
        return b"".join(file.read_bytes() for file in (self.main_file, *self.volumes()))

    def delete_database(self):
        for file in (self.main_file, *self.volumes()):
            file.unlink()

    def assert_intact(self):
        """SQLite's own checks, and FTS5's comparison of its index with the text."""
        for file in (self.main_file, *self.volumes()):
            with closing(sqlite3.connect(file)) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                assert db.execute("PRAGMA foreign_key_check").fetchall() == []
                for (index,) in db.execute("SELECT name FROM sqlite_master WHERE name GLOB '*_words'").fetchall():
                    db.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('integrity-check', 1)")
        listed = self.db.sql("SELECT name FROM volumes ORDER BY name")
        assert [row["name"] for row in listed] == [file.name for file in self.volumes()]


@contextmanager
def fresh_project():
    """For property tests, where a fixture would be shared by all examples. Its database is there, and empty."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder) / "work")
        project.main_file.write_bytes(_empty_database())
        yield project


@cache
def _empty_database():
    """Copying it takes far less time than making the tables for each example."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder) / "work")
        project.load([{}])
        project.db.forget("exp")
        return project.main_file.read_bytes()


@contextmanager
def dying(at_batch):
    """An ingest in this process commits after every record, and is cut off at that batch."""
    batches = count(1)

    def advance(*_):
        if next(batches) == at_batch:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr("rq.ingest.parsing._BATCH_SIZE", 1)
        patch.setattr("rq.formats.guesses._MOST_RECORDS", 1)
        patch.setattr("rq.ingest.pipeline._SECONDS_PER_COMMIT", 0)
        patch.setattr("rq.ingest.dispatch._MAX_BUFFERED_BYTES", 0)
        patch.setattr("rq.core.observer.Observer.advance", advance)
        yield


def rq_with(constants):
    """For `through`: runs the command with some of rq's constants changed."""
    changes = "".join(f"import {name.rpartition('.')[0]}; {name} = {value}\n" for name, value in constants.items())
    return [sys.executable, "-c", f"{changes}import sys, rq.cli; sys.argv.pop(0); rq.cli.main()"]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def on_terminal(project, *arguments, columns=80, lines=40, **env):
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), follower)
    env = ENV | {"TERM": "xterm-256color", "PAGER": "cat"} | env
    with _Process(["rq", *arguments], cwd=project.folder, env=env, **streams):
        os.close(follower)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(leader, 65536):
                shown += chunk
    os.close(leader)
    return shown.decode().replace("\r\n", "\n")


def without_privileges():
    """Root ignores permissions; it keeps its files, and gives up that power."""
    if os.geteuid():
        return []
    if not shutil.which("setpriv"):
        pytest.skip("as root this needs setpriv")
    return ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


def plain(shown):
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown)
