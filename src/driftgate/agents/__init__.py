"""Traces, manifests, and what a change between manifests does to a trace. No I/O."""
