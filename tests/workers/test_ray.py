"""Every cluster here is private, and started inside `loopback_only`."""

import psutil
import pytest
from toys import MEMORIES, bits, small

from upslope.workers.connections.ray import loopback_only

pytestmark = pytest.mark.slow

ALGORITHMS = ["a2c", "ppo", "es"]


@pytest.fixture(scope="module")
def cluster():
    with loopback_only():
        import ray
        from ray.cluster_utils import Cluster

        soon = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}  # to notice a lost node
        head = {"num_cpus": 1, "include_dashboard": False, "_system_config": soon}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            ray.init(cluster.address)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_losing_a_node_changes_nothing(cluster, algorithm, caplog):
    node = cluster.add_node(num_cpus=1)
    cluster.wait_for_nodes()

    def remove(run):
        if run.metrics["iterations"] == 4:
            # Ray's actors outlive their raylet by longer than this run takes. On a lost machine they would not.
            raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
            (actor,) = (child for child in raylet.children() if child.name().startswith("ray::WorkerS"))
            actor.suspend()
            cluster.remove_node(node, allow_graceful=False)
            actor.kill()

    on_ray = small("LunarLander-v3", algorithm, ray=cluster.address, workers=2, on_iteration=remove)
    assert bits(on_ray) == bits(small("LunarLander-v3", algorithm))
    assert "was lost" in caplog.text


def test_a_policy_with_memory_trains_the_same_on_ray(cluster):
    on_ray = small("Pendulum-v1", "ppo", ray=cluster.address, workers=1, **MEMORIES["all"])
    assert bits(on_ray) == bits(small("Pendulum-v1", "ppo", **MEMORIES["all"]))


def test_a_private_cluster_keeps_to_loopback_and_gives_back_home(python):
    script = """
import os, gymnasium, psutil, upslope
home = os.environ["HOME"]
def make():
    assert os.environ["HOME"] == home
    return gymnasium.make("CartPole-v1")
peers = set()
def look(run):
    assert os.environ["HOME"] == home
    for process in psutil.Process().children(recursive=True) if run.steps == 400 else ():
        peers.update(c.raddr.ip.removeprefix("::ffff:") for c in process.net_connections() if c.raddr)
        if "dashboard.py" in " ".join(process.cmdline()):
            print(os.path.exists(process.environ()["HOME"] + "/ray_bootstrap_config.yaml"))
options = dict(steps=800, progress=False, on_iteration=look)
upslope.train(make, "a2c", ray="local", workers=1, steps=1, progress=False)  # a process may start several
on_ray = upslope.train(make, "a2c", ray="local", workers=2, **options)
print(peers, (on_ray.policy.weights == upslope.train(make, "a2c", **options).policy.weights).all())
"""
    assert python(script).split() == ["True", "{'127.0.0.1'}", "True"]
