"""The rows of `export dataset`, read again from the data set's own files so that nothing in them changes."""

from collections.abc import Iterator
from typing import IO, Any

from rq.conversation.messages import as_turns
from rq.core.data_sets import PARQUET_MARK
from rq.core.errors import QueryError, import_extra
from rq.core.mask import Mask
from rq.core.report import Kind, Report, Row
from rq.formats.containers.parquet import PARQUET
from rq.formats.reading import container_of
from rq.formats.source import Source
from rq.formats.training_sets import checksum_of, rows_of

_ROWS_AT_ONCE = 512


class OwnRows:
    def __init__(self, plan: Report, mask: Mask) -> None:
        """`plan` has each row's path, checksum and position."""
        self.plan, self.exported, self._mask = plan, len(plan), mask
        self._positions: dict[str, set[int]] = {}
        for row in plan:
            self._positions.setdefault(row["path"], set()).add(row["position"])
        for path, checksum in {(row["path"], row["checksum"]) for row in plan}:
            if checksum_of(path) != checksum:
                raise QueryError(f"{path} has changed since it was joined. Ingest again with --dataset")

    @property
    def is_parquet(self) -> bool:
        return bool(self._positions) and all(container_of(path) is PARQUET for path in self._positions)

    def rows(self) -> Iterator[Row]:
        for path, positions in self._positions.items():
            source = Source(path, was_named=True, skips_bytes=True)
            for position, row in enumerate(rows_of(source)):
                if position in positions:
                    yield self._mask.value(row)
            if source.has_skipped_bytes:
                self.plan.note("Binary values, such as images, are left out. A .parquet file would have them.")

    def as_report(self) -> Report:
        rows = list(self.rows())
        kinds = {name: _kind_of(value) for row in rows for name, value in row.items()}
        report = Report(kinds)
        report += (dict.fromkeys(kinds) | row for row in rows)
        report.notes, report.left_out = self.plan.notes, self.plan.left_out
        return report

    def write_parquet(self, file: IO[bytes]) -> None:
        """Write the rows with their own schema. Those of JSON get the one that the `datasets` library would infer."""
        arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
        try:
            if self.is_parquet:
                schemas = [parquet.read_schema(path) for path in self._positions]
                schema, tables = (
                    arrow.unify_schemas(schemas, promote_options="permissive"),
                    self._tables(arrow, parquet),
                )
            else:
                whole = arrow.Table.from_struct_array(arrow.array(self.rows()))
                schema, tables = whole.schema, iter([whole])
            with parquet.ParquetWriter(file, schema) as writer:
                for table in tables:
                    writer.write_table(arrow.concat_tables([schema.empty_table(), table], promote_options="permissive"))
                writer.add_key_value_metadata(PARQUET_MARK)
        except (arrow.ArrowException, OverflowError) as error:
            raise QueryError(f"these rows have no one Parquet schema, so write them as .jsonl: {error}") from error

    def _tables(self, arrow: Any, parquet: Any) -> Iterator[Any]:
        for path, positions in self._positions.items():
            start = 0
            for batch in parquet.ParquetFile(path).iter_batches(_ROWS_AT_ONCE):
                kept = batch.filter([position in positions for position in range(start, start + len(batch))])
                start += len(batch)
                if len(kept) and self._mask:
                    yield arrow.Table.from_pylist([_masked(self._mask, row) for row in kept.to_pylist()], kept.schema)
                elif len(kept):
                    yield arrow.Table.from_batches([kept])


def _kind_of(value: object) -> Kind:
    return Kind.MESSAGES if isinstance(value, list) and as_turns(value) else Kind.UNKNOWN


def _masked(mask: Mask, value: Any) -> Any:
    """Mask the texts of a row, and leave its keys and its images, so that it still fits its schema."""
    if isinstance(value, dict):
        return {key: _masked(mask, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_masked(mask, item) for item in value)
    return mask.text(value) if isinstance(value, str) else value
