"""Where a database's files are. It is one file, or a folder with a catalogue and volumes."""

import os

CATALOGUE = "catalogue.db"
SQLITE_MAGIC = b"SQLite format 3\0"
SIDE_FILES = ("-wal", "-shm", "-lock", "-journal")  # The suffixes of the files beside a database that is in use


def database_path(given: str | os.PathLike[str] | None) -> str:
    return os.path.expanduser(given or os.environ.get("RQ_DB") or "rq.db")


def absolute(database: str) -> str:
    """Make a database's path absolute, keeping the final slash that asks for a folder."""
    path = os.path.abspath(database)
    return os.path.join(path, "") if database.endswith(os.sep) else path


def is_folder(database: str) -> bool:
    return database.endswith(os.sep) or os.path.isdir(database)


def main_file(database: str) -> str:
    return os.path.join(database, CATALOGUE) if is_folder(database) else database


def volumes_folder(database: str) -> str:
    """The folder of a database's volumes, whether the database was named by its folder or by its catalogue file."""
    folder = os.path.realpath(database) if is_folder(database) else os.path.dirname(os.path.realpath(database))
    return os.path.join(folder, "volumes")


def is_sqlite(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC


def is_part_of(database: str, path: str) -> bool:
    """Whether a path is the database's main file, a file that is kept beside that, or one of its volumes."""
    real, main = os.path.realpath(path), os.path.realpath(main_file(database))
    is_volume = os.path.basename(main) == CATALOGUE and os.path.dirname(real) == volumes_folder(database)
    return is_volume or real in [main + suffix for suffix in ("", *SIDE_FILES)]
