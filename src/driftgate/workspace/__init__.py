"""Operations on traces, manifests, repairs, replays and datasets, each a typed request to a typed response."""
