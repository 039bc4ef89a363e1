"""Evaluators judge one answer. Each is a small settings type with one method."""
