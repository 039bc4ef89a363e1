"""Copying a whole store into an empty one, of either kind."""

from sqlalchemy import func, select

from driftgate.errors import DriftgateError
from driftgate.store import tables
from driftgate.store.database import Database, after_filling, in_batches, insert_rows, streamed

_ROWS_AT_ONCE = 500


def copy_store(source: Database, target: Database) -> dict[str, int]:
    """The rows copied, by table. It is one moment of the source, and one transaction of the target."""
    if source.files and not source.files[0].exists():
        raise DriftgateError(f"there is no store at {source.name}")
    if source.name == target.name:
        raise DriftgateError(f"{source.name} cannot be copied onto itself")
    copied = [table for table in tables.metadata.sorted_tables if table is not tables.writer]
    with source.read() as reading, target.write() as writing:
        for table in copied:
            if writing.execute(table.select().limit(1)).first():
                raise DriftgateError(f"{target.name} is not empty; copy into an empty database or a new file")
        last_seq = reading.execute(select(tables.writer.c.last_seq)).scalar_one()
        writing.execute(tables.writer.update().values(last_seq=last_seq))
        for table in copied:
            for rows in in_batches(streamed(reading, table.select()), _ROWS_AT_ONCE):
                insert_rows(writing, table, [tuple(row) for row in rows])
            after_filling(writing, table)
        return {table.name: writing.execute(select(func.count()).select_from(table)).scalar_one() for table in copied}
