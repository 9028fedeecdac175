"""The divergence, from the views of `watch`."""

import json
import sys

from msgspec.structs import replace

from ddp_repro.cluster.merge import merge
from ddp_repro.cluster.view import read_views
from ddp_repro.launching.folder import reserved_port

JOB = """
    import time, torch.distributed as dist
    dist.init_process_group("gloo")
    dist.barrier()
    def load(): time.sleep(600)
    load() if dist.get_rank() else dist.barrier()
"""


def test_two_watchers_show_who_is_late_while_the_job_runs_and_after_it(sandbox, script, inspect):
    job, shared = script(JOB), sandbox.cwd / "shared"
    with reserved_port() as port:
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
        watch = ["ddp_repro", "watch", "--dir", shared, "--", sys.executable, job]
        watchers = [sandbox.start(*watch, RANK=rank, GLOO_SOCKET_IFNAME="lo", **group) for rank in "01"]
        running = inspect(lambda outcome: outcome["divergence"])
        views = read_views(shared)
        for watcher in watchers:
            watcher.terminate()
        for watcher in watchers:
            watcher.communicate()
    ended = json.loads(sandbox.cli("inspect", shared, "--json").stdout)
    for outcome, status in ((running, "running"), (ended, "timed_out")):
        late, waiting = outcome["divergence"]["calls"]
        assert (outcome["status"], late["ranks"], late["op"]) == (status, [1], None)
        assert (late["stack"][-1]["function"], waiting["op"]) == ("load", "barrier")
    # A view from before the wait began shows nothing of who is late.
    stale = [replace(view, seconds=view.seconds - 50 * view.ranks[0].rank) for view in views]
    assert merge(stale, views[0].start).divergence is None
