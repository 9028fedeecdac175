import pytest
import torch

LOOP = """
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(torch.ones(10, 2))
def train(batch): model(batch).sum().backward(); optimizer.step()
def cycle():
    while True: yield from loader
"""
LOOPS = {
    "epochs": ("for epoch in range(2):\n    for batch in loader: train(batch)", 6, "epochs"),
    "no loader": ("while True: train(torch.ones(2))", 3, "loop"),
    "next": ("batches = iter(loader)\nfor _ in range(9): train(next(batches))", 3, "loop"),
    "an endless generator": ("for batch in cycle(): train(batch)", 3, "loop"),
    "just that many steps": ("for _ in range(3): train(torch.ones(2))", 3, None),
    "just that many batches": ("for batch in type(loader)(torch.ones(3, 2)): train(batch)", 3, None),
}


@pytest.mark.parametrize(("loop", "steps", "cut"), LOOPS.values(), ids=LOOPS)
def test_a_plain_job(ddp, group_script, loop, steps, cut):
    outcome = ddp.run(group_script(f"{LOOP}{loop}\nprint('the end')"), ranks=2, max_steps=3)
    assert outcome.status == "passed", outcome
    assert [(rank.steps, rank.cut_short) for rank in outcome.ranks] == [(steps, cut)] * 2
    assert ("the end" in outcome.ranks[0].output) == (cut != "loop")
    assert ("cut short" in str(outcome)) == bool(cut)


@pytest.mark.parametrize(("length", "epochs"), [("max_epochs=2", 2), ("max_steps=999", 1)])
def test_lightning_still_validates_checkpoints_and_tears_down(
    ddp, lightning_script, tmp_path, length, epochs
):
    job = lightning_script(f"""
        Model.validation_step = lambda model, batch, index: print("validated after", model.global_step)
        Model.teardown = lambda model, stage: print("torn down")
        loader = lambda size: torch.utils.data.DataLoader(torch.ones(size, 1))
        trainer = pl.Trainer(
            accelerator="cpu", devices=2, strategy="ddp", {length},
            accumulate_grad_batches=2, val_check_interval=15,
            num_sanity_val_steps=0, logger=False, enable_progress_bar=False,
        )
        trainer.fit(Model(), loader(40), loader(2))
    """)
    outcome = ddp.run(job, cwd=tmp_path, max_steps=2)
    assert [(rank.status, rank.steps) for rank in outcome.ranks] == [("passed", 2 * epochs)] * 2, outcome
    said = [line for line in outcome.ranks[0].output.splitlines() if line.startswith(("validated", "torn"))]
    assert said == [*(f"validated after {2 * epoch}" for epoch in range(1, epochs + 1)), "torn down"]
    assert [file.name for file in tmp_path.glob("checkpoints/*")] == [
        f"epoch={epochs - 1}-step={2 * epochs}.ckpt"
    ]


def endless():
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0.1)
    while True:
        optimizer.step()


def test_a_function_that_is_cut_short_has_no_value(ddp):
    assert ddp.run(endless, ranks=2, max_steps=2).values == [None, None]


@pytest.mark.on_ranks(1, max_steps=2, expect="failed")
def test_a_test_does_not_pass_without_reaching_its_end():
    endless()
