"""The files and folders that the user has named to `rq ingest`, with their options, remembered for later ingests."""

from rq.store.connection import Connection
from rq.store.files import STDIN
from rq.store.sql import is_under


def is_under_a_root(db: Connection, path: str) -> bool:
    return bool(db.value(f"SELECT 1 FROM given WHERE {is_under('?1', 'path')}", path))


def add_root(db: Connection, path: str) -> None:
    db.execute("INSERT OR IGNORE INTO given VALUES (?)", [path])


def root_paths(db: Connection) -> list[str]:
    """The paths that were named, followed by any known file that lies under none of them."""
    covered = f"SELECT 1 FROM given WHERE {is_under('files.path', 'given.path')}"
    others = f"SELECT path FROM files WHERE attempt = 0 AND path != ? AND NOT EXISTS ({covered}) ORDER BY ref"
    return db.column("SELECT path FROM given ORDER BY rowid") + db.column(others, STDIN)


def folder_options(db: Connection) -> dict[str, str]:
    """The options that were given with each folder, the deepest folder first."""
    return dict(db.execute("SELECT path, options FROM folders ORDER BY length(path) DESC"))


def save_folder_options(db: Connection, folder: str, options: str) -> None:
    db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?)", [folder, options])


def last_options_of(db: Connection, path: str) -> str | None:
    """The options of the last file that had this path."""
    options: str | None = db.value("SELECT options FROM files WHERE path = ? ORDER BY attempt DESC", path)
    return options
