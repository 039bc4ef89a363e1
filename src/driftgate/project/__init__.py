"""Use cases: what each command does, with no parsing of arguments and no printing."""
