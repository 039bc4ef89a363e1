"""The database of traces, manifests, repairs, replays and datasets: SQLite or PostgreSQL."""
