import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.cluster.network import RAY, is_isolated

ROOT = Path(__file__).parents[2]


@contextmanager
def cluster_of(*nodes):
    """A head, and further nodes. Each is given by its keywords."""
    if not is_isolated():
        pytest.skip("Ray runs only in a network of loopback alone")
    import ray
    from ray.cluster_utils import Cluster

    common = {"node_ip_address": "127.0.0.1", "object_store_memory": 500 << 20}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        cluster = Cluster()
        try:
            cluster.add_node(**common, **nodes[0], include_dashboard=False, _system_config=quick)
            cluster.add = lambda **node: cluster.add_node(**common, **node)
            for node in nodes[1:]:
                cluster.add(**node)
            patch.setenv("RAY_ADDRESS", cluster.address)
            ray.init(address=cluster.address, **RAY)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


def until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)
