"""Runs every check on one job, and says what they could not cover."""

from collections.abc import Mapping

from msgspec.structs import replace

from ..history.audit import Audit
from ..history.model import History
from ..outcomes.model import Outcome
from ..outcomes.phrases import count_of
from .epochs import Epoch, across_ranks
from .order import check_order
from .pairs import check_pairs
from .randomness import check_randomness
from .results import Results
from .samples import check_samples
from .streams import check_inputs, check_stream
from .weights import check_weights

_BY_ENVIRONMENT = {
    "SLURMEnvironment": "It took their number from Slurm. Start the job with srun and one task a device, "
    "or unset the SLURM_* variables.",
    "TorchElasticEnvironment": "It took their number from torchrun. Make devices equal to --nproc-per-node.",
}
_ANY_ENVIRONMENT = (
    "It expected {} to start them. Start each rank yourself, or pass plugins=[LightningEnvironment()]."
)


def with_findings(outcome: Outcome, audits: Mapping[int, Audit], histories: Mapping[int, History]) -> Outcome:
    results = Results()
    _check_layout(outcome, audits, results)
    if not outcome.divergence:  # after one, every pair is wrong
        check_pairs(histories, results)
    if any(rank.steps for rank in outcome.ranks):
        _check_training(outcome, audits, results)
    else:
        results.skip("weights and samples", "no step of a torch optimizer was seen")
    if any(audit.has_gaps for audit in audits.values()):
        results.skip("a part of the job", "the record was full or could not be written")
    findings = sorted(results.found.values(), key=lambda finding: finding.step or 0)
    return replace(
        outcome, findings=tuple(findings), checked=tuple(results.checked), unchecked=tuple(results.unchecked)
    )


def _check_layout(outcome: Outcome, audits: Mapping[int, Audit], results: Results) -> None:
    """Nodes may differ in size, and then the smallest gives a number that is surely wanted."""
    layouts = [audit.layouts[0] for audit in audits.values() if audit.layouts]
    world = max((rank.world_size or 0 for rank in outcome.ranks), default=0)
    layout = min(layouts, key=lambda each: each.devices * each.nodes, default=None)
    if layout and 0 < world < layout.devices * layout.nodes:
        nodes = f" on each of {layout.nodes} nodes" if layout.nodes > 1 else ""
        results.add(
            "fewer_ranks",
            f"Lightning was asked for {count_of(layout.devices, 'device')}{nodes}, "
            f"and made a group of {count_of(world, 'rank')}",
            _BY_ENVIRONMENT.get(layout.name, _ANY_ENVIRONMENT.format(layout.name)),
            audits,
            layout.stack,
        )


def _check_training(outcome: Outcome, audits: Mapping[int, Audit], results: Results) -> None:
    world = max(len(outcome.ranks), *(rank.world_size or 0 for rank in outcome.ranks))
    has_passed = outcome.status == "passed" and len(audits) == world
    is_whole = has_passed and not any(audit.has_gaps for audit in audits.values())
    epochs = across_ranks(audits)
    for epoch in epochs:
        check = check_stream if epoch.first.is_stream else check_samples
        check(epoch, is_whole or len(epoch.passes) == world, results)
    if epochs:
        _cover_samples(epochs, world, results)
    else:
        check_inputs(audits, results)
        results.skip("samples and their order", "no DataLoader or DistributedSampler fed the steps")
    check_order(audits, results)
    check_randomness(audits, epochs, results)
    if world > 1:
        check_weights(audits, has_passed, results)


def _cover_samples(epochs: list[Epoch], world: int, results: Results) -> None:
    compared = [epoch for epoch in epochs if world == 1 or any(epoch.teams())]
    if compared:
        samples = sum(each.samples for epoch in compared for each in epoch.passes.values())
        results.cover(f"{count_of(samples, 'sample')} in {count_of(len(compared), 'epoch')}")
    elif any(len(epoch.passes) > 1 for epoch in epochs):
        results.skip(
            "repeated samples", "without DDP or a DistributedSampler, ranks may share them on purpose"
        )
    else:
        results.skip("repeated samples", "no two ranks trained on the same loader")
