"""A real Ray cluster of two one-CPU nodes on loopback, in a process of its own that ends when its input does."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Cluster(NamedTuple):
    address: str
    # What a driver needs in its environment.
    variables: dict[str, str]
    folder: Path


@contextlib.contextmanager
def two_nodes(**node_variables: str) -> Iterator[Cluster]:
    # Short, as Ray's socket paths are made from it.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as folder:
        variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_TMPDIR": folder}
        environment = os.environ | variables | node_variables | {"RAY_worker_niceness": "0"}
        pipe = subprocess.PIPE
        with subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, text=True, env=environment) as nodes:
            if not (address := nodes.stdout.readline().strip()):
                raise RuntimeError("Ray did not start")
            yield Cluster(address, variables, Path(folder))


if __name__ == "__main__":
    from driftgate.engine.cluster.connection import LOCAL_NODE, on_loopback

    with on_loopback():
        from ray import cluster_utils

        node = LOCAL_NODE | {"num_cpus": 1, "include_log_monitor": False}
        cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=node | {"no_monitor": True})
        cluster.add_node(**node)
        print(cluster.address, flush=True)
        sys.stdin.read()
        cluster.shutdown()
