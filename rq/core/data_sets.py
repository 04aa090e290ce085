"""How rq marks the data sets that it exports, so that an ingest doesn't take them for more rollouts.

A trainer must see nothing of the mark. So in JSON it is a tab after the first brace, and in Parquet a key of the
metadata.
"""

JSON_MARK = b"{\t"
PARQUET_MARK = {b"rq": b"data set"}


def is_marked_json(head: bytes) -> bool:
    return head.removeprefix(b"[\n").startswith(JSON_MARK + b'"')
