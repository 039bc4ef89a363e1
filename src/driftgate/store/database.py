"""Opening the database, and its transactions. All that differs between SQLite and PostgreSQL is in this file."""

import itertools
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection, Engine, Table

from driftgate.errors import DriftgateError, missing_extra
from driftgate.redaction import remember_secret
from driftgate.store import tables

T = TypeVar("T")
BUSY_TIMEOUT_S = 60
# Well below either database's limit on the values of one statement.
_IN_LIST = 5000
_ROWS_A_STATEMENT = 1000
_TURN_S = 0.3
# A writer that waits for SQLite in another process looks again every 0.1 s.
_BETWEEN_TURNS_S = 0.12
_MIGRATION_LOCK = 0x64726966
# Settings such as `host=db dbname=x`, or a mistyped URL.
_MEANT_FOR_POSTGRESQL = re.compile(r"\s*(?:\w+\s*=|postgres(?:ql)?:)")
# The values of a statement are people's traces, and stay out of errors and logs.
_ENGINE: dict[str, Any] = {"max_overflow": -1, "hide_parameters": True}
_SQLITE_SETTINGS = (
    # A trace takes a kilobyte or more, and large pages halve the time spent writing them.
    "page_size = 16384",
    "synchronous = FULL",
    "cache_size = -40000",
    "wal_autocheckpoint = 6000",
    "temp_store = MEMORY",
    "secure_delete = FAST",
)
# A machine that vanishes in the middle of a write must lose its turn within a minute, not after TCP's two hours.
_KEEPALIVES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
# By PostgreSQL's error code.
_ADVICE = {
    "25006": "; name the primary database, not a standby",
    "42501": "; its user must own the database: CREATE DATABASE name OWNER user",
    "42P07": "; Driftgate needs a database of its own",
}
_LAST_SEQ = tables.writer.c.last_seq
_TAKE_SEQS = tables.writer.update().values(last_seq=_LAST_SEQ + sa.bindparam("count")).returning(_LAST_SEQ)


class StoreUnavailable(DriftgateError):
    """The database is busy, full or out of reach. Nothing of the transaction was kept, and it can be tried again."""


class NotFound(DriftgateError):
    """Nothing has this id or name."""


class Conflict(DriftgateError):
    """The request is at odds with what is stored, such as a name that is taken."""


class Database:
    """Safe to share between threads. An embedded store that does not exist reads as empty until the first write."""

    def __init__(self, location: str | Path, prepare: Callable[[], object] = lambda: None) -> None:
        self._url = _url_of(location)
        self._file = Path(self._url.database or "") if self._url.get_backend_name() == "sqlite" else None
        self.name = str(self._file) if self._file else self._url.set("postgresql", query={}).render_as_string()
        self.files = [self._file] if self._file else []
        # How long a writer waits for its turn. Set it before the first use.
        self.patience_s = BUSY_TIMEOUT_S
        self._prepare = prepare
        self._engine: Engine | None = None
        self._opening = threading.Lock()
        # SQLite's own waiting is by sleeping and trying again, in which a busy neighbour can win every time.
        self._turn = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One unchanging view, which holds no writer up."""
        with self._translating():
            if self._engine is None and self._file and not self._file.exists():
                with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
                    tables.metadata.create_all(connection)
                    yield connection
                return
            with self._open().connect() as connection:
                yield connection if self._file else connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, which is on disk when the block ends. Writers take turns, so keep it short."""
        if not self._turn.acquire(timeout=self.patience_s):
            raise StoreUnavailable(f"cannot use the store {self.name}: it is busy")
        try:
            with self._translating(), self._open().begin() as connection:
                take_seqs(connection, 0)
                yield connection
        finally:
            self._turn.release()

    def in_turns(self, items: Iterable[T], write: Callable[[Connection, list[T]], object]) -> None:
        """A long job, as short transactions with room for other writers between them."""
        batches = in_batches(items, _ROWS_A_STATEMENT)
        batch = next(batches, None)
        while batch:
            with self.write() as connection:
                deadline = time.monotonic() + _TURN_S
                while batch and time.monotonic() < deadline:
                    write(connection, batch)
                    batch = next(batches, None)
            if batch:
                time.sleep(_BETWEEN_TURNS_S)

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()

    def leave_connections_to_parent(self) -> None:
        """Call this in a forked child."""
        self._opening, self._turn = threading.Lock(), threading.Lock()
        if self._engine:
            self._engine.dispose(close=False)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DatabaseError as error:
            advice = _ADVICE.get(getattr(error.orig, "sqlstate", None) or "", "")
            if not (advice or isinstance(error, sa.exc.OperationalError) or type(error) is sa.exc.DatabaseError):
                raise
            said = str(error.orig).splitlines()[0]
            raise StoreUnavailable(f"cannot use the store {self.name}: {said}{advice}") from error

    def _open(self) -> Engine:
        with self._opening:
            if self._engine is None:
                engine = self._sqlite() if self._file else self._postgresql()
                with engine.connect() as connection:
                    version = _version(connection)
                if version != tables.VERSION:
                    self._migrate(engine, version)
                self._engine = engine
            return self._engine

    def _sqlite(self) -> Engine:
        self._prepare()
        engine = sa.create_engine(self._url, connect_args={"timeout": self.patience_s}, **_ENGINE)

        @sa.event.listens_for(engine, "connect")
        def configure(driver: Any, record: Any) -> None:
            # Left to itself, the driver begins no transaction for a query or for a change of schema.
            driver.isolation_level = None
            for setting in _SQLITE_SETTINGS:
                driver.execute(f"PRAGMA {setting}")

        @sa.event.listens_for(engine, "begin")
        def begin(connection: Connection) -> None:
            connection.exec_driver_sql(connection.get_execution_options().get("sqlite_begin", "BEGIN"))

        return engine

    def _postgresql(self) -> Engine:
        try:
            settings = {"connect_timeout": 10, "client_encoding": "utf8", **_KEEPALIVES}
            engine = sa.create_engine(self._url, pool_pre_ping=True, pool_size=8, connect_args=settings, **_ENGINE)
        except ImportError as error:
            raise missing_extra("a PostgreSQL store", "postgres") from error

        @sa.event.listens_for(engine, "connect")
        def configure(driver: Any, record: Any) -> None:
            if (encoding := driver.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
                raise DriftgateError(f"the store {self.name} is in {encoding}; create it with ENCODING 'UTF8'")
            driver.execute(f"SET lock_timeout = '{self.patience_s}s'")
            driver.execute("; ".join(f"SET tcp_{name} = {value}" for name, value in _KEEPALIVES.items()))
            driver.commit()

        return engine

    def _migrate(self, engine: Engine, version: str | None) -> None:
        if version and version > tables.VERSION:
            raise DriftgateError(
                f"the store {self.name} was written by a newer Driftgate (its format is {version}, ours "
                f"{tables.VERSION}); upgrade Driftgate. The store was not changed"
            )
        from alembic import command, config

        settings = config.Config()
        settings.set_main_option("script_location", "driftgate.store:migrations")
        with engine.connect().execution_options(sqlite_begin="BEGIN IMMEDIATE") as connection:
            if self._file:
                _use_wal(connection)
            with connection.begin():
                if not self._file:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                settings.attributes["connection"] = connection
                command.upgrade(settings, "head")


def _use_wal(connection: Connection) -> None:
    import sqlite3

    # SQLite does not wait its turn for this one statement, which two first writers may run at once.
    for tries_left in reversed(range(100)):
        try:
            connection.connection.cursor().execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if not tries_left:
                raise StoreUnavailable(f"cannot set up the store: {error}") from error
            time.sleep(0.05)
        else:
            return


def _version(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("driftgate_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM driftgate_version").scalar()


def _url_of(location: str | Path) -> sa.URL:
    if isinstance(location, str) and "://" not in location and _MEANT_FOR_POSTGRESQL.match(location):
        raise DriftgateError("name a PostgreSQL store by its URL: postgresql://USER:PASSWORD@HOST/DATABASE")
    if isinstance(location, Path) or "://" not in location:
        return sa.URL.create("sqlite", database=str(Path(location).absolute()))
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise DriftgateError("the store's URL is malformed; write postgresql://USER:PASSWORD@HOST/DATABASE") from None
    if url.password:
        remember_secret(url.password)
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or not url.database:
        raise DriftgateError("the store is a file's path, or a URL that starts with postgresql://")
    return url


def take_seqs(connection: Connection, count: int) -> int:
    """The first of `count` numbers that nothing has yet."""
    return int(connection.execute(_TAKE_SEQS, {"count": count}).scalar_one()) - count + 1


def _marks(connection: Connection, count: int) -> str:
    return ", ".join(["?" if connection.dialect.paramstyle == "qmark" else "%s"] * count)


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Whole rows in column order, handed straight to the driver; text must be `storable` already."""
    names = ", ".join(f'"{column.name}"' for column in table.c)
    marks = f"({_marks(connection, len(table.c))})"
    # Many rows to a statement, so that other threads run while the database works.
    for batch in in_batches(rows, _ROWS_A_STATEMENT):
        statement = f"INSERT INTO {table.name} ({names}) VALUES {', '.join([marks] * len(batch))}"
        connection.exec_driver_sql(statement, tuple(itertools.chain.from_iterable(batch)))


def after_filling(connection: Connection, table: Table) -> None:
    """Until it has statistics, PostgreSQL plans as if the table were still empty."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"ANALYZE {table.name}")


def in_batches(items: Iterable[T], size: int = _IN_LIST) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def present(connection: Connection, column: sa.Column[Any], values: Iterable[T]) -> set[T]:
    """Those of the values that the column holds; text must be `storable` already."""
    query = f"SELECT {column.name} FROM {column.table.name} WHERE {column.name} IN "
    return {
        value
        for batch in in_batches(values)
        for value in connection.exec_driver_sql(f"{query}({_marks(connection, len(batch))})", tuple(batch)).scalars()
    }


def streamed(connection: Connection, query: Any) -> Iterator[Any]:
    with connection.execute(query.execution_options(yield_per=500)) as result:
        for rows in result.partitions():
            yield from rows


def newest_page(
    connection: Connection, table: Table, wanted: Sequence[Any], limit: int, offset: int
) -> tuple[Sequence[Any], int]:
    """Some of the rows that meet the conditions, and how many do."""
    page = table.select().where(*wanted).order_by(table.c.created_at.desc()).limit(limit).offset(offset)
    total = connection.execute(sa.select(sa.func.count()).select_from(table).where(*wanted)).scalar_one()
    return connection.execute(page).all(), total


@cache
def _by_id(table: Table) -> Any:
    return table.select().where(table.c.id == sa.bindparam("id"))


def find_row(connection: Connection, table: Table, reference: str, noun: str) -> Any:
    """The row with this id, or the only one whose id starts so."""
    key = table.c.id
    if exact := connection.execute(_by_id(table), {"id": reference}).first():
        return exact
    # Left to itself, PostgreSQL orders text by language, where no range matches a prefix.
    in_byte_order = key.collate("C") if connection.dialect.name == "postgresql" else key
    starts = in_byte_order > reference, in_byte_order < f"{reference}\U0010ffff"
    rows = connection.execute(table.select().where(*starts).limit(2)).all() if reference else []
    if len(rows) > 1:
        raise DriftgateError(f"'{reference}' begins the id of more than one {noun}; give more of it")
    if not rows:
        raise NotFound(f"there is no {noun} '{reference}'")
    return rows[0]
