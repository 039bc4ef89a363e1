"""Decisions that were made in production: their metrics, segments and drift."""
