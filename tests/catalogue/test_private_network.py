import pytest

from ddp_repro.environments.network import private_network_obstacle
from ddp_repro.running.building import Placement, make_job
from ddp_repro.running.options import JobOptions
from ddp_repro.running.run import run


def test_a_private_network_has_a_working_loopback_and_nothing_else(script):
    if obstacle := private_network_obstacle():
        pytest.skip(obstacle)
    job = script("""
        import os, psutil, socket
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname())
        interfaces = [name for name, stats in psutil.net_if_stats().items() if stats.isup]
        print(interfaces, os.readlink("/proc/self/ns/net"))
    """)
    outside, inside = (
        run(make_job(job, JobOptions(), Placement(private_network=private))) for private in (False, True)
    )
    assert inside.ranks[0].output.startswith("['lo'] net:")
    assert inside.ranks[0].output.split()[-1] != outside.ranks[0].output.split()[-1]
