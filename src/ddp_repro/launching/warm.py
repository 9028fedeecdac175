"""One job's share of the warm servers."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..inrank.ddp_inrank.starting.traits import inherited
from .assigned import assigned_variables
from .job import Job
from .namespace import inside
from .preloads import preloadable
from .servers import Server, Servers
from .variables import job_environment

USUAL_RANKS = 2


@dataclass
class WarmStart:
    servers: Servers
    job: Job
    env: Mapping[str, str] = field(repr=False)
    ahead: dict[str, list[str]]
    """Part of each request: what a server imports, the late path, and the variables that the job may set."""
    target: str
    """How a process that the job starts knows itself for another rank of the same program."""
    next_job: Job | None
    """The same program on other versions."""
    traits: tuple[object, ...] = field(default_factory=inherited, repr=False)
    _leased: list[Server] = field(default_factory=list)
    _taken: int = 0

    def suits(self, python: str, traits: tuple[object, ...]) -> bool:
        """Whether a fork of a server can stand for a process that the job started."""
        namespace = self.job.namespace
        return (python, traits) == (self.job.python, namespace.traits if namespace else self.traits)

    def take(self) -> Server | None:
        self.reserve(self._taken + 1)
        if self._taken == len(self._leased):
            return None
        self._taken += 1
        return self._leased[self._taken - 1]

    def reserve(self, count: int) -> None:
        while len(self._leased) < count:
            server = self.servers.lease(self.job.python, self.env, self.traits)
            if server is None:
                return
            self._leased.append(server)

    def rehearsal(self, server: Server, request: dict[str, Any]) -> dict[str, Any] | None:
        """This rank's request as the next job would make it, so that the server can import meanwhile."""
        if self.next_job is None:
            return None
        env = job_environment(self.next_job, os.environ, {})
        if not server.imports_torch_for(self.next_job.python, env):
            return None
        next_env = {**request["env"], "PYTHONPATH": inside(self.job.namespace, env["PYTHONPATH"])}
        return {**request, "env": next_env, "late_path": list(self.next_job.late_path)}

    def expected_ranks(self, request: dict[str, Any]) -> Iterator[tuple[Server, dict[str, Any]]]:
        """The requests of the ranks that Lightning will start, so that their servers need not wait to import.

        A wrong guess only costs time: a server reuses an import only for the variables that it read.
        """
        starts_one_process = self.job.launcher == "script" and len(self.job.nodes or ()) <= 1
        if starts_one_process and any("lightning" in name for name in self.ahead["libraries"]):
            for rank, server in enumerate(self._leased[1:], 1):
                added = server.added_by_launcher or {"LOCAL_RANK": str(rank)}
                yield server, {**request, "env": {**request["env"], **added}}

    def release(self) -> None:
        for server in self._leased:
            server.leased = False


def warm_start(job: Job, servers: Servers | None, next_job: Job | None) -> WarmStart | None:
    """None for a job that only a cold start runs faithfully."""
    env = job_environment(job, os.environ, {})
    measures_coverage = "COVERAGE_PROCESS_START" in env or "COVERAGE_PROCESS_CONFIG" in env
    if servers is None or job.launcher == "torchrun" or job.private_network or measures_coverage:
        return None
    libraries = preloadable(job, env)
    if libraries is None and not job.likely_imports:
        return None
    target = job.program[1] if job.program[0] == "-m" else os.path.realpath(job.cwd / job.program[0])
    ahead = {
        "libraries": libraries or [],
        "likely": [*job.likely_imports],
        "late_path": [*job.late_path],
        "assigned": assigned_variables(job, env),
    }
    start = WarmStart(servers, job, env, ahead, target, next_job)
    # All at once, so that they import side by side, also for the ranks that Lightning will start.
    start.reserve(sum(job.nodes) if job.nodes else USUAL_RANKS)
    return start
