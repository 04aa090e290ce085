"""Write the file that -o names, so that a failure or an empty answer leaves the old one as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from rq.core.errors import Error


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Open a draft beside a file, which takes the file's place only if writing succeeds. A device is written to."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                yield device
        else:
            with _draft_of(os.path.realpath(path)) as draft:
                yield draft
    except OSError as error:
        raise Error(f"can't write {path}: {error.strerror or error}") from error


@contextmanager
def _draft_of(target: str) -> Iterator[IO[bytes]]:
    path, exists = f"{target}.{os.urandom(4).hex()}.tmp", os.path.exists(target)
    if exists and not os.access(target, os.W_OK):
        raise PermissionError("it is read-only")
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if exists else 0o666)
    try:
        with open(descriptor, "wb") as draft:
            if exists:
                _copy_permissions(target, path)
            yield draft
            draft.flush()
            os.fsync(descriptor)
        os.replace(path, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _copy_permissions(original: str, copy: str) -> None:
    """Give a copy the owner, group, mode and access lists of a file, and never let another group in."""
    status = os.stat(original)
    for owner in (status.st_uid, -1):  # Only root may give a file away
        with suppress(PermissionError):
            os.chown(copy, owner, status.st_gid)
    shutil.copystat(original, copy)
    if os.stat(copy).st_gid != status.st_gid:
        os.chmod(copy, status.st_mode & 0o707)
