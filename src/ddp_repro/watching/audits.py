"""Reads what a process has written of its audit, while it runs or after it has died."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ..history.audit import Audit, Batch, Check, Exchange, Input, Layout, Optimizer, Pass, Replica
from ..history.source import own_frames
from ..inrank.ddp_inrank import AUDIT_LINES, AUDIT_TALLIES
from ..inrank.ddp_inrank.auditing import ledger
from ..outcomes.model import Rank, Stack
from ..outcomes.secrets import Secrets
from .processes import Processes

_Kind = TypeVar("_Kind")
_LARGEST_ID = 2**63


def at_work(ranks: Sequence[Rank], numbers: dict[int, int], processes: Processes) -> list[Rank]:
    """Several processes may be one rank in turn. Each rank gets the pid of the first with the most steps.

    `numbers` has the rank of each pid.
    """
    stepping = sorted((p for p in processes.followed() if p.progress.steps), key=lambda p: -p.progress.steps)
    busiest = {numbers.get(process.pid): process.pid for process in reversed(stepping)}
    return [replace(rank, pid=busiest.get(rank.rank, rank.pid)) for rank in ranks]


def read_audits(folder: Path, ranks: Sequence[Rank], secrets: Secrets) -> dict[int, Audit]:
    return {rank.rank: _read(folder, rank, secrets) for rank in ranks}


def _read(folder: Path, rank: Rank, secrets: Secrets) -> Audit:
    with suppress(FileNotFoundError):
        # In this order, each sample that a tally counts is in the lines.
        content = (folder / AUDIT_TALLIES.format(rank.pid)).read_bytes()
        lines = (folder / AUDIT_LINES.format(rank.pid)).read_bytes().rpartition(b"\n")[0]
        try:
            reading = _Reading(struct.unpack(f"<{ledger.TALLIES_BYTES // 8}q", content), secrets)
            for line in msgspec.json.Decoder(dict[str, Any]).decode_lines(lines):
                reading.add(line)
        except (struct.error, msgspec.DecodeError, KeyError):  # a full disk cut a line short
            return Audit(has_gaps=True)
        return reading.audit
    return Audit(has_gaps=rank.steps > 0 and (rank.world_size or 0) > 1)


class _Reading:
    def __init__(self, tallies: Sequence[int], secrets: Secrets) -> None:
        self.audit = Audit(has_gaps=bool(tallies[0]))
        self._tallies, self._secrets = tallies[1:], secrets
        self._passes: dict[int, Pass] = {}
        self._by_seed: dict[int | None, Pass] = {}
        self._optimizers: dict[int, Optimizer] = {}

    def add(self, line: dict[str, Any]) -> None:
        audit, number = self.audit, line.get("number", 0)
        line["stack"] = stack = line["stack"] and own_frames(_as(Stack, line["stack"]))
        match line["kind"]:
            case "pass":
                audit.passes.append(begun := _as(Pass, {**line, **self._tally(number)}))
                self._passes[number] = self._by_seed[begun.seed] = begun
            case "samples":
                current = self._passes[number]
                current.ids += [each % _LARGEST_ID for each in line.get("ids", ())]
                current.contents += line["contents"]
                if "worker" in line:
                    current.makers += [line["worker"]] * len(line["contents"])
            case "batch":
                self._passes[number].noted.append(_as(Batch, line))
            case "draws" if line["seed"] in self._by_seed:
                self._by_seed[line["seed"]].draws.setdefault(line.get("worker", 0), line["draws"])
            case "optimizer":
                earlier = self._optimizers.get(number)
                self._optimizers[number] = _as(Optimizer, line)
                self._optimizers[number].stepped_at = earlier.stepped_at if earlier else ()
                audit.optimizers.append(self._optimizers[number])
            case "step":
                optimizer = self._optimizers[number]
                optimizer.stepped_at = optimizer.stepped_at or tuple(stack)
                optimizer.checks.append(_as(Check, {**line, "step": line["step"] - 1}))
            case "replica":
                audit.replicas[number] = _as(Replica, line)
            case "input":
                replica = audit.replicas[number]
                replica.called_at = replica.called_at or tuple(stack)
                replica.inputs.append(_as(Input, line))
            case "exchange":
                audit.exchanges.append(_as(Exchange, line))
            case "layout":
                audit.layouts.append(_as(Layout, line))
            case "metrics":
                for name, value in line["metrics"].items():
                    audit.metrics.setdefault(self._secrets.hide(name), {})[line["step"]] = float(value)
            case "warning":
                audit.warnings.setdefault(self._secrets.hide(line["name"]), line["step"])

    def _tally(self, number: int) -> dict[str, int]:
        tally = self._tallies[number * ledger.PER_PASS :]
        return {
            "batches": tally[ledger.BATCHES],
            "samples": tally[ledger.SAMPLES],
            "level": tally[ledger.LEVEL],
            "is_whole": tally[ledger.IS_WHOLE],
            "own_steps": tally[ledger.OWN_STEPS],
            "shared_steps": tally[ledger.SHARED_STEPS],
            "last_step": tally[ledger.LAST_STEP],
            "optimizer": tally[ledger.OPTIMIZER],
        }


def _as(kind: type[_Kind], fields: object) -> _Kind:
    """Floats come as text, since JSON has no NaN."""
    return msgspec.convert(fields, kind, strict=False)
