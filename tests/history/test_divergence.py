"""Real jobs with a planted fault. The line marked `fault` must be the first that the report names."""

import re

import pytest

from ddp_repro.answers.matching import match_outcome

DDP = """
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def loader(size=6, **options): return torch.utils.data.DataLoader(torch.ones(size, 2), **options)
def train(batch): model(batch).sum().backward(); optimizer.step()
"""

PLAIN = {
    "a stray call that pairs with DDP's": (
        """
for step, batch in enumerate(loader()):
    train(batch)
    if step == 2 and os.environ["RANK"] == "1":
        dist.all_reduce(torch.ones(3))  # fault
dist.barrier()""",
        "extra_call",
        "the ranks parted ways in step 3\n  rank 1: all_reduce of 3 float32 values\n",
    ),
    "healthy branches before a stray call": (
        """
if rank == 0: dist.broadcast(torch.ones(1), 0)
else: dist.broadcast(torch.zeros(1), 0)
if rank == 1: dist.all_reduce(torch.ones(1))  # fault
dist.barrier()""",
        "extra_call",
        "Only rank 1 makes this call.",
    ),
    "a condition that asks for a class's name": (
        """
if __name__ == "__main__":
    if rank == 1 and type(model.module).__name__ == "Linear":
        dist.all_reduce(torch.ones(1))  # fault
dist.barrier()""",
        "extra_call",
        "if rank == 1 and type(model.module).__name__",
    ),
    "a condition on the model's rank, inside one on the process's": (
        """
lora_rank = 8
if rank == 1:  # fault
    if lora_rank > 4:
        dist.all_reduce(torch.ones(1))  # fault
dist.barrier()""",
        "extra_call",
        "if rank == 1:",
    ),
    "a skipped batch": (
        """
for step, batch in enumerate(loader()):
    if (rank, step) == (1, 3):
        continue  # fault
    train(batch)
dist.barrier()""",
        "skipped",
        "rank 1 skipped a backward in step 3",
    ),
    "a skipped turn with no loader or optimizer": (
        """
for step in range(6):
    if (rank, step) == (1, 3):
        continue  # fault
    model(torch.ones(2)).sum().backward()
dist.barrier()""",
        "left_loop",
        "rank 1 ran this backward 5 times, and rank 0 6 times",
    ),
    "uneven data": (
        """
data = torch.utils.data.DataLoader(torch.ones(8 - rank, 2))  # fault
for batch in data: train(batch)
dist.barrier()""",
        "out_of_data",
        "rank 1 ran out of data after 7 batches, rank 0 has 8",
    ),
    "uneven data that shows epochs later": (
        """
data = torch.utils.data.DataLoader(torch.ones(8 - rank, 2))  # fault
for epoch in range(3):
    for batch in data: train(batch)
dist.barrier()""",
        "out_of_data",
        "rank 1 ran out of data after 7 batches, rank 0 has 8",
    ),
    "sizes that make gloo abort": (
        "dist.all_reduce(torch.ones(2 + 500 * rank, 2))  # fault\ndist.barrier()",
        "arguments",
        "all_reduce of 1,004 float32 values, shaped (502, 2)",
    ),
    "two groups in another order": (
        """
groups = [dist.new_group(), dist.new_group()]
dist.barrier(groups[rank])  # fault""",
        "different_calls",
        "each waits for a rank that is itself waiting.",
    ),
    "a recv that nobody sends to": (
        """
dist.send(torch.ones(1), 0) if rank else dist.recv(torch.ones(1), 1)
if rank == 0: dist.recv(torch.ones(1), 1)  # fault
dist.barrier()""",
        "extra_call",
        "recv of 1 float32 value from rank 1",
    ),
    "a second thread in the group": (
        """
def gather(): dist.all_gather_object([None, None], rank)  # fault
if rank: dist.barrier()
else: threading.Thread(target=gather, name="saver").start(); threading.Event().wait()""",
        "threads",
        "another thread is in all_gather_object",
    ),
    "a signal handler": (
        """
signal.signal(signal.SIGUSR1, lambda *_: dist.barrier())  # fault
for step, batch in enumerate(loader()):
    if step == 2 + rank: os.kill(os.getpid(), signal.SIGUSR1)
    train(batch)""",
        "signal_handler",
        "rank 0: barrier, in a signal handler",
    ),
    "a barrier that hides an exception": (
        """
try:
    if rank: raise KeyError("label")  # fault
    train(torch.ones(2))
except KeyError:
    dist.barrier()""",
        "exception",
        "Rank 1 made this call while handling KeyError",
    ),
    "a stuck worker": (
        """
class Samples(list):
    def __getitem__(self, index):
        if (rank, index) == (0, 2): time.sleep(600)  # fault
        return torch.ones(2)
for batch in torch.utils.data.DataLoader(Samples(range(6)), num_workers=1, multiprocessing_context="fork"):
    train(batch)""",
        "late",
        "the DataLoader waits for a worker, which is in __getitem__",
    ),
}

IN_LIGHTNING = {
    "a value that one rank logs for the epoch": (
        """
def step(model):
    model.log("loss", 1.0, on_step=False, on_epoch=True, sync_dist=True)
    if model.global_rank == 0:
        model.log("extra", 1.0, on_step=False, on_epoch=True, sync_dist=True)  # fault
    model.log("last", 1.0, on_step=False, on_epoch=True, sync_dist=True)
fit()
torch.distributed.all_gather_object([0, 0], 0)""",
        'Only rank 0 logs "extra". Log it on every rank',
        [],
    ),
    "a checkpoint on one rank": (
        """
@pl.utilities.rank_zero_only
def save(model): model.trainer.save_checkpoint("one.ckpt")  # fault
Model.on_train_epoch_end = save
Model.on_train_end = lambda model: model.all_gather(1)
fit()""",
        "barrier, for save_checkpoint, in Model.on_train_epoch_end",
        ["save_checkpoint_on_rank_zero"],
    ),
    "the same checkpoint in a signal handler": (
        """
import signal
def step(model):
    signal.signal(signal.SIGUSR1, lambda *_: model.trainer.save_checkpoint("one.ckpt"))  # fault
    if model.global_step == 1 + model.global_rank: signal.raise_signal(signal.SIGUSR1)
fit()""",
        "A signal handler saves a checkpoint on rank 0",
        [],
    ),
}


def first_line_named(outcome, job):
    number = int(re.search(rf"{job.name}:(\d+)", str(outcome))[1])
    return job.read_text().splitlines()[number - 1]


@pytest.mark.parametrize(("body", "kind", "words"), PLAIN.values(), ids=PLAIN)
def test_the_planted_line_is_named_first(ddp, group_script, body, kind, words):
    job = group_script(DDP + body)
    outcome = ddp.run(job, ranks=2, timeout=6 if kind == "late" else 100)
    assert (outcome.divergence.kind, outcome.divergence.is_cause) == (kind, True), outcome
    assert first_line_named(outcome, job).endswith("# fault"), outcome
    assert words in str(outcome)
    assert ("no collective finished for" in str(outcome)) == (kind == "late")


@pytest.mark.parametrize(("body", "words", "bugs"), IN_LIGHTNING.values(), ids=IN_LIGHTNING)
def test_it_is_told_in_lightnings_terms(ddp, lightning_script, tmp_path, body, words, bugs):
    job = lightning_script(body)
    outcome = ddp.run(job, cwd=tmp_path, timeout=100)
    assert first_line_named(outcome, job).endswith("# fault"), outcome
    assert words in str(outcome)
    assert [bug.id for bug in match_outcome(outcome).confirmed] == bugs


def test_a_script_in_a_bin_folder_is_the_projects_own(ddp, group_script):
    body = """
        if rank == 0: dist.all_reduce(torch.ones(1))  # fault
        dist.all_reduce(torch.ones(1))
        dist.barrier()
    """
    job = group_script(body, name="bin/train.py")
    outcome = ddp.run(job, ranks=2)
    assert first_line_named(outcome, job).endswith("# fault"), outcome


def test_an_error_of_its_own_leads_also_after_calls_from_two_branches(ddp, group_script):
    job = group_script("""
        if rank == 0: dist.all_reduce(torch.ones(1))
        else: dist.all_reduce(torch.zeros(1))
        if rank == 1: raise KeyError("label")
        dist.barrier()
    """)
    outcome = ddp.run(job, ranks=2)
    assert "s: rank 1: KeyError: 'label'\n\n" in str(outcome)
    assert [(call.ranks, call.op) for call in outcome.divergence.calls] == [((1,), None), ((0,), "barrier")]
    assert not outcome.divergence.is_cause


def test_a_library_that_chokes_on_a_mispaired_call_is_not_the_cause(ddp, group_script):
    job = group_script("""
        from torchmetrics.utilities.distributed import gather_all_tensors
        if rank == 0:
            dist.barrier(); dist.all_gather([torch.tensor([0])] * 2, torch.tensor([2**60]))  # fault
        gather_all_tensors(torch.ones(1))
    """)
    outcome = ddp.run(job, ranks=2)
    assert (outcome.cause.rank, outcome.cause.type, outcome.divergence.is_cause) == (1, "RuntimeError", True)
    assert first_line_named(outcome, job).endswith("# fault"), outcome


def test_a_rank_that_a_watchdog_aborts_is_the_victim(ddp, group_script):
    job = group_script("""
        import ctypes
        def load(): time.sleep(600)  # fault
        if rank == 1: load()
        libc = ctypes.CDLL(None)
        native_thread = [ctypes.byref(ctypes.c_ulong()), None, libc.abort, None]
        threading.Timer(3, libc.pthread_create, native_thread).start()
        dist.barrier()
    """)
    outcome = ddp.run(job, ranks=2)
    assert (outcome.status, outcome.cause.rank, outcome.cause.type) == ("failed", 1, "Late"), outcome
    assert first_line_named(outcome, job).endswith("# fault")
    assert "just before, it was in barrier" in str(outcome)
