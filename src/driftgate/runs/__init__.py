"""The run record, and everything that is derived from its stored answers."""
