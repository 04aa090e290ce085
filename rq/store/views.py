"""Put temporary views in front of the stored `rollouts` and `all_rollouts`, for one connection.

A stored view sees only stored tables. A temporary one also sees the outputs in volumes and the scores of --reward, and
can have a column for any field.
"""

from collections.abc import Mapping

from rq.store.connection import Connection
from rq.store.sql import identifier

VIEW_NAMES = ("rollouts", "all_rollouts")


def shadow_views(db: Connection, columns: Mapping[str, str] | None = None) -> None:
    """Make the temporary views, with these columns added to any from before. Each is SQL over an entry `e`."""
    db.view_columns.update(columns or {})
    stored = dict(db.execute("SELECT name, sql FROM main.sqlite_master WHERE type = 'view'"))
    select = stored["all_rollouts"].removeprefix("CREATE VIEW all_rollouts AS")
    added = "".join(f", {sql} AS {identifier(name)}" for name, sql in db.view_columns.items())
    own_columns, tables, joins = select.rpartition("\nFROM entries AS e")
    for name, definition in (
        ("records", select),
        ("all_rollouts", own_columns + added + tables + joins),
        ("rollouts", stored["rollouts"].removeprefix("CREATE VIEW rollouts AS")),
    ):
        db.execute(f"DROP VIEW IF EXISTS temp.{name}")
        db.execute(f"CREATE TEMP VIEW {name} AS {definition}")
