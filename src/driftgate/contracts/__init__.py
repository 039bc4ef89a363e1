"""The vocabulary: contracts, cases and answers, and how they are read from files."""
