"""Change the catalogue's list of volumes, and check it against the files."""

import os
from collections.abc import Iterable
from contextlib import suppress

from rq.core.errors import DatabaseError
from rq.core.paths import CATALOGUE, main_file, volumes_folder
from rq.store.connection import Connection
from rq.store.volumes import WEIGHT_OF_A_ROW, Volume, VolumeError, listed_volumes, volume_files
from rq.store.volumes.reading import check_volume

_ITS_ENTRIES = "FROM entries WHERE ref BETWEEN ? AND ?"


def add_to_catalogue(db: Connection, folder: str, volume: Volume) -> None:
    """List a volume in place of any that it overlaps."""
    modified = os.stat(os.path.join(folder, volume.name)).st_mtime_ns
    db.execute("DELETE FROM volumes WHERE last_entry BETWEEN ? AND ?", [volume.first_entry, volume.last_entry])
    db.execute(f"INSERT INTO volumes VALUES ({', '.join('?' * len(volume))})", volume._replace(modified=modified))


def has_unweighed(db: Connection) -> bool:
    return bool(db.value("SELECT 1 FROM volumes WHERE live_weight ISNULL"))


def weigh(db: Connection) -> None:
    """Work out how much of each changed volume is still needed, and unlist those that no entry needs."""
    live = (
        f"SELECT total(chars) + {WEIGHT_OF_A_ROW} * count(*) FROM entries WHERE ref BETWEEN first_entry AND last_entry"
    )
    db.execute(f"UPDATE volumes SET live_weight = ({live}) WHERE live_weight ISNULL")
    db.execute("DELETE FROM volumes WHERE live_weight = 0")


def entries_of(db: Connection, volume: Volume) -> list[int]:
    return db.column(f"SELECT ref {_ITS_ENTRIES}", volume.first_entry, volume.last_entry)


def files_of(db: Connection, volume: Volume) -> list[int]:
    return db.column(f"SELECT DISTINCT +file {_ITS_ENTRIES}", volume.first_entry, volume.last_entry)


def rows_by_run(db: Connection, volume: Volume) -> dict[str, int]:
    sql = f"SELECT (SELECT run FROM steps WHERE ref = entries.step), count(*) {_ITS_ENTRIES} GROUP BY 1"
    return dict(db.execute(sql, [volume.first_entry, volume.last_entry]))


def inspect(db: Connection, folder: str) -> tuple[dict[Volume, VolumeError], list[Volume]]:
    """Return the volumes that are missing or damaged, and those that are sound though their file's time has changed."""
    lost, touched = {}, []
    for volume in listed_volumes(db):
        path = os.path.join(folder, volume.name)
        try:
            if check_volume(path, volume):
                touched.append(volume)
        except FileNotFoundError:
            lost[volume] = VolumeError(path, "missing")
        except VolumeError:
            lost[volume] = VolumeError(path, "damaged")
    return lost, touched


def claim(db: Connection, folder: str) -> None:
    """Refuse to change volumes that belong to another catalogue, of which this one is a copy.

    The copy would delete every volume that the other has written since. Volumes belong to the catalogue beside their
    folder. If the folder has been moved away and linked to, a link in it leads back to the catalogue.
    """
    own, named_folder = main_file(db.path), volumes_folder(db.path)
    link_back = os.path.join(folder, "catalogue")
    owners = [os.path.join(os.path.dirname(each), CATALOGUE) for each in (named_folder, folder)]
    for owner in (*owners, link_back):
        if os.path.exists(owner) and not os.path.samefile(owner, own):
            raise DatabaseError(
                f"{db.path} is a copy of {os.path.realpath(owner)}, and was left alone, since it shares those volumes."
                " Name that folder with --db, or copy all of it"
            )
    if named_folder != folder and not os.path.exists(link_back):
        delete(folder, ["catalogue"])
        os.symlink(os.path.realpath(own), link_back)


def delete_unlisted(db: Connection, folder: str) -> None:
    """Delete volumes that the catalogue doesn't list. The caller must hold the writers' lock, with its workers idle."""
    assert not db.in_transaction
    delete(folder, volume_files(folder).difference(db.column("SELECT name FROM volumes")))


def delete(folder: str, names: Iterable[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, name))
