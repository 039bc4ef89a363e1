"""Metamorphic properties: making changed requests, and shrinking the ones that fail."""
