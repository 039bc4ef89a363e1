"""Changing this process's environment variables."""

import os
from collections.abc import Mapping


def set_variables(values: Mapping[str, str | None]) -> None:
    """None unsets one."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
