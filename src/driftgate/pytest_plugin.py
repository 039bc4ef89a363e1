"""`pytest --driftgate`."""
