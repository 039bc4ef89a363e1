"""Regtrace's config and golden sets, read as contracts. No other package knows their format."""
