"""Dataset rows as JSONL and Parquet files."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from driftgate.errors import missing_extra
from driftgate.files.json_text import encode
from driftgate.store.database import in_batches

if TYPE_CHECKING:
    from driftgate.agents.rows import Row


def jsonl_chunks(rows: Iterable[Any]) -> Iterator[bytes]:
    return (encode(row) + b"\n" for row in rows)


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=31)
    yield from map(compressor.compress, chunks)
    yield compressor.flush()


def parquet_chunks(rows: Iterable["Row"]) -> Iterator[bytes]:
    """Each message and tool is a JSON value, since Arrow's structs would add null keys and force one type on a key."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError as error:
        raise missing_extra("Parquet", "hub") from error

    def column(values: list[Any]) -> Any:
        if isinstance(values[0], list):
            texts = [[encode(item).decode() for item in value] for value in values]
            return pa.array(texts, pa.list_(pa.string())).cast(pa.list_(pa.json_()))
        return pa.array([encode(value).decode() for value in values], pa.json_())

    with tempfile.TemporaryFile() as file:
        writer = None
        for batch in in_batches(rows, 1000):
            table = pa.table({key: column([row[key] for row in batch]) for key in batch[0]})
            writer = writer or pq.ParquetWriter(file, table.schema)
            writer.write_table(table)
        if writer:
            writer.close()
        file.seek(0)
        yield from iter(lambda: file.read(1 << 20), b"")
