"""Asking a backend: concurrency, deadlines, retries, and never losing an answer."""
