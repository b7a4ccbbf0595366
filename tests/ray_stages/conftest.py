import sys

import pytest
import ray

import confined_ray

NODE = {"num_cpus": 1, "object_store_memory": 1 << 30}


@pytest.fixture(scope="session", autouse=True)
def cluster():
    """Two nodes with a CPU each. Every test takes it, since Ray Data would otherwise start a cluster of its own."""
    with confined_ray.cluster(NODE, NODE | {"resources": {"second": 1}}) as local:
        yield local


@pytest.fixture(autouse=True)
def pickle_functions_by_value(request):
    """Workers cannot import the tests."""
    ray.cloudpickle.register_pickle_by_value(sys.modules[request.module.__name__])


@pytest.fixture
def two():
    """A worker on each node."""
    return {"compute": ray.data.ActorPoolStrategy(size=2)}


@pytest.fixture
def dies_once(tmp_path):
    """A function that kills the first process to call it, and the file in which that leaves its title."""
    note = tmp_path / "died"

    def die():
        import os
        import signal
        from pathlib import Path

        if not note.exists():
            note.write_bytes(Path("/proc/self/cmdline").read_bytes())
            os.kill(os.getpid(), signal.SIGKILL)

    return die, note
