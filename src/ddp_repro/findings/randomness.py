"""Finds a dataset that draws the same random numbers in several workers, ranks or epochs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..history.audit import Audit, Pass
from ..outcomes.phrases import name_ranks
from .epochs import Epoch, in_one_run
from .results import Results

_CHECK = "same_randomness"
_OWN_GENERATOR = "Each worker starts from a copy of it. Make it in the worker, from torch.initial_seed()."


def check_randomness(audits: Mapping[int, Audit], epochs: Sequence[Epoch], results: Results) -> None:
    # The readers of a stream may need one shuffle, to split it among them.
    for epoch in (each for each in epochs if not each.first.is_stream):
        for each in epoch.passes.values():
            if name := _shared(each.draws.values()):
                cure = "worker_init_fn must give each worker another seed, such as torch.initial_seed()."
                _tell(name, f"in more than one of {each.workers} workers", cure, epoch.passes, each, results)
    for audit in audits.values():
        for first, second, *_ in (run for run in in_one_run(audit) if len(run) > 1):
            if name := _shared([first.draws.get(0, {}), second.draws.get(0, {})]):
                cure = "Something seeds it alike before each epoch. Let that seed depend on the epoch."
                _tell(name, "in the first two epochs", cure, audits, second, results)
    for team in (team for epoch in epochs if not epoch.first.is_stream for team in epoch.teams()):
        draws = (each.draws.get(0, {}) for each in team.passes.values())
        if not team.slices_its_batches() and (name := _shared(draws)):
            cure = "The ranks have one seed. Add the rank to it once the model and the data's split are made."
            cure += " seed_everything(workers=True) of Lightning does that." if team.first.workers else ""
            _tell(name, f"on {name_ranks(team.passes)}", cure, team.passes, team.first, results)


def _shared(draws: Iterable[Mapping[str, int]]) -> str | None:
    counts = Counter(pair for each in draws for pair in each.items())
    return next((name for (name, _), count in counts.items() if count > 1), None)


def _tell(name: str, where: str, cure: str, ranks: Iterable[int], each: Pass, results: Results) -> None:
    is_copied = name.startswith("dataset") and each.workers
    what = f"the dataset drew the same random numbers from {name} {where}"
    results.add(_CHECK, what, _OWN_GENERATOR if is_copied else cure, ranks, each.stack, each.first_step)
