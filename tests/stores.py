"""PostgreSQL for tests."""

import os
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa


@contextmanager
def postgres_database():
    """The URL of an empty database. Without TEST_POSTGRES the test is skipped."""
    if not (given := os.environ.get("TEST_POSTGRES")):
        pytest.skip("set TEST_POSTGRES to the URL of a PostgreSQL server")
    url, name = sa.make_url(given), f"driftgate_{uuid.uuid4().hex}"
    engine = sa.create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield url.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, monkeypatch):
    """Runs a test on each kind of database, with the commands that it starts."""
    if request.param == "sqlite":
        yield
        return
    with postgres_database() as url:
        monkeypatch.setenv("DRIFTGATE_STORE", url)
        yield


on_both_databases = pytest.mark.usefixtures("store")
