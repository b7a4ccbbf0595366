"""A local Ray cluster that can reach nothing else. Left alone, Ray asks for cloud metadata and reports its usage.

`python confined_ray.py COMMAND...` runs a command in Linux namespaces with loopback alone, whose processes all end with
it. Only there does `cluster` start Ray.
"""

import logging
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Without a provider here, Ray asks each cloud's metadata service whether it runs there.
BOOTSTRAP = ("ray_bootstrap_config.yaml", "provider: {type: local}\n")
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


def run(command: list[str]) -> int:
    """If the namespaces cannot be made, the command never starts."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        Path(home, BOOTSTRAP[0]).write_text(BOOTSTRAP[1])
        kept = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        env = kept | VARIABLES | {"HOME": home, "RAY_TMPDIR": home}
        # The shell stays as the first process, which has to reap the orphans of a node that is killed.
        script = 'ip link set lo up && "$@"; exit $?'
        return subprocess.run([*UNSHARE, "sh", "-c", script, "sh", *command], env=env).returncode


def faults() -> list[str]:
    """What this process lacks to be confined."""
    found = [f"{name} is not {value}" for name, value in VARIABLES.items() if os.environ.get(name) != value]
    found += [f"it has the network interface {name}" for _, name in socket.if_nameindex() if name != "lo"]
    bootstrap = Path.home() / BOOTSTRAP[0]
    if not bootstrap.is_file() or bootstrap.read_text() != BOOTSTRAP[1]:
        found.append(f"its home has no {BOOTSTRAP[0]} with a local provider")
    return found


@contextmanager
def cluster(*nodes: dict[str, Any]) -> Iterator[Any]:
    """Connects to a new cluster, with the arguments of `Cluster.add_node` for each node. The first is the head."""
    if found := faults():
        raise RuntimeError(f"Ray was not started, since {'; '.join(found)}. Run this under {Path(__file__).name}")
    import ray
    from ray.cluster_utils import Cluster

    local = Cluster()
    try:
        for node in nodes:
            add_node(local, **node)
        ray.init(local.address, include_dashboard=False, _node_ip_address="127.0.0.1", logging_level="warning")
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield local
    finally:
        ray.shutdown()
        local.shutdown()


def add_node(local: Any, **arguments: Any) -> Any:
    return local.add_node(include_dashboard=False, node_ip_address="127.0.0.1", **arguments)


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
