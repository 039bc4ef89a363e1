"""Statistics that know nothing of contracts or runs."""
