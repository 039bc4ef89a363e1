"""The systems under test. Each takes a request and gives the one answer shape."""
