"""The team server: HTTP views of the workspace's operations."""
