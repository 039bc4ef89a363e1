"""Cases divided by a metadata key."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from driftgate.errors import DriftgateError
from driftgate.redaction import REDACTED, cannot_segment

T = TypeVar("T")
MISSING = "(missing)"


def partition(items: Iterable[tuple[Mapping[str, Any], T]], key: str) -> dict[str, list[T]]:
    """The items by the value that their metadata has for `key`, in the order of those values."""
    groups = defaultdict(list)
    for metadata, item in items:
        value = metadata.get(key, MISSING)
        groups[value if type(value) is str else json.dumps(value, sort_keys=True)].append(item)
    if REDACTED in groups:
        raise DriftgateError(cannot_segment(key))
    return dict(sorted(groups.items()))
