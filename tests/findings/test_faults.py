"""Each silent fault gives its findings and no other, with its numbers, its line and its cure."""

import re

import pytest

WEIGHTS, REPEATED, DROPPED = "weights_differ", "samples_repeated", "samples_dropped"
ORDER, RANDOM, PAIRS = "same_order_each_epoch", "same_randomness", "collectives_mismatch"

FAULTS = {
    "the forward pass goes round DDP": (
        """
        model = DDP(net)
        def forward(batch):
            return model.module(batch)  # here
        train(model=forward, optimizer=torch.optim.SGD(net.parameters(), lr=0.1))
        """,
        {WEIGHTS: r"from step 0, first in 0\.weight, .*\n.*went round DDP"},
    ),
    "every step is under no_sync": (
        """
        model = DDP(net)
        with model.no_sync():  # here
            train(model=model)
        """,
        {WEIGHTS: "under no_sync"},
    ),
    "a layer is unfrozen after wrapping": (
        """
        net[0].requires_grad_(False)
        def unfreeze(step):
            if step == 4:
                net[0].requires_grad_(True)  # here
        train(after=unfreeze)
        """,
        {WEIGHTS: r"from step 5, first in 0\.weight, 0\.bias \(2 of 4 .*\n.*frozen"},
    ),
    "one rank clips": (
        """
        def clip(step):
            if rank == 1 and step >= 3:
                nn.utils.clip_grad_norm_(net.parameters(), 1e-3)  # here
        train(before=clip)
        """,
        {WEIGHTS: "from step 3, .*\nThe gradients differ"},
    ),
    "one rank edits a weight late, in a large model": (
        """
        net.extend([nn.Linear(1, 1) for _ in range(19)])
        def edit(step):
            if rank == 0 and step == 300:
                net[20].bias.data += 1  # here
        train(sharded(batch_size=1), epochs=10, after=edit)
        """,
        {WEIGHTS: r"between \d+ and 30\d, first in 20\.bias .*\n.*by hand"},
    ),
    "one rank loads weights after wrapping": (
        """
        model = DDP(net)
        if rank == 0:
            net[2].load_state_dict(nn.Linear(4, 1).state_dict())  # here
        train(model=model)
        """,
        {WEIGHTS: r"already before step 0, first in 2\.weight"},
    ),
    "only one rank steps": (
        """
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        optimizer.step = nothing if rank else optimizer.step
        train(optimizer=optimizer)
        """,
        {WEIGHTS: "rank 0 made 8 steps .* rank 1 made 0"},
    ),
    "a parameter lies outside DDP": (
        """
        model, scale = DDP(net), nn.PReLU()
        optimizer = torch.optim.SGD([*net.parameters(), *scale.parameters()], lr=0.1)  # here
        train(model=lambda batch: scale(model(batch) - 5), optimizer=optimizer)
        """,
        {WEIGHTS: r"first in weight \(1 of 5 .*\nDDP does not hold it"},
    ),
    "there is no DDP": ("train(model=net)", {WEIGHTS: "Wrap the model"}),
    "gradients are averaged by hand from other starts": (
        """
        layer = nn.Linear(4, 1)
        train(model=layer, before=lambda step: [dist.all_reduce(p.grad) for p in layer.parameters()])
        """,
        {WEIGHTS: "already before step 0.*\n.*broadcast"},
    ),
    "one rank steps the scheduler": (
        """
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
        def schedule(step):
            if rank == 0:
                scheduler.step()  # here
        train(optimizer=optimizer, after=schedule)
        """,
        {"learning_rates_differ": r"in step 2: 0\.01 on rank 0, 0\.1 on rank 1", WEIGHTS: "from step 2"},
    ),
    "no sampler": (
        "train(DataLoader(data, 8))  # here",
        {REPEATED: "0, 1 all trained on the same 64 samples.*\n.*DistributedSampler"},
    ),
    "no sampler, with other shuffles and augmentations": (
        "train(DataLoader(Noisy(lambda self, index: torch.rand(1)), 8, shuffle=True))  # here",
        {REPEATED: "the same 64 samples"},
    ),
    "one weighted draw on every rank": (
        """
        torch.manual_seed(0)
        train(DataLoader(data, 8, sampler=WeightedRandomSampler(torch.ones(64), 32)))  # here
        """,
        {REPEATED: "more than one rank"},
    ),
    "each rank has its own shuffle": (
        "train(DataLoader(data, 8, sampler=DistributedSampler(data, seed=rank)))  # here",
        {REPEATED: "^20 of 44 samples.*\n.*one seed", DROPPED: "^20 of 64 samples"},
    ),
    "each rank has its own split": (
        "train(sharded(random_split(data, [48, 16])[0]))",
        {REPEATED: "random_split", DROPPED: "of 48 samples"},
    ),
    "every rank reads the first share": (
        "train(DataLoader(data, 8, sampler=DistributedSampler(data, 2, 0)))  # here",
        {DROPPED: "^32 of 64 samples", REPEATED: "the same 32 samples.*\n.*global rank"},
    ),
    "too many shares": (
        "train(DataLoader(data, 8, sampler=DistributedSampler(data, 4, rank)))  # here",
        {DROPPED: "^32 of 64 .* 4 shares, and the job reads 2"},
    ),
    "a subset is split again": (
        "train(sharded(Subset(data, range(rank, 64, world))))",
        {DROPPED: "^32 of 64 .* splits that again"},
    ),
    "a sampler of its own splits again": (
        """
        class Half(Sampler):
            def __init__(self, sampler):
                self.sampler, self.rank, self.world_size = sampler, rank, world
            def __iter__(self):
                return iter(list(self.sampler)[rank::world])
        train(DataLoader(data, 8, sampler=Half(DistributedSampler(data))), epochs=1)  # here
        """,
        {DROPPED: "^32 of 64 .* Half splits that again"},
    ),
    "a slice is split again": ("train(sharded(data[rank::world]))", {DROPPED: "^32 of 64"}),
    "a stream is not split by rank": (
        "train(DataLoader(Stream(lambda own, of: data), 8))  # here",
        {REPEATED: "^64 of the 64 samples .* ranks 0, 1"},
    ),
    "a stream is shuffled and not split": (
        "train(DataLoader(Stream(lambda own, of: data[torch.randperm(64)]), 8))  # here",
        {REPEATED: "^64 of the 64"},
    ),
    "a stream is not split by worker": (
        "train(DataLoader(Stream(lambda own, of: data[rank::world]), 8, **FORK))",
        {REPEATED: "^32 of the 32 samples .* 2 workers.*\n.*get_worker_info"},
    ),
    "a stream is split twice": (
        """
        class Sized(Stream):
            def __len__(self):
                return len(data)
        train(DataLoader(Sized(lambda own, of: data[rank::world][rank::world]), 8))
        """,
        {DROPPED: "has 64 samples, and all ranks together got 32"},
    ),
    "batches by hand from one seed": (
        "train(data.split(8), reshuffle=False)",
        {REPEATED: "^8 of the first 8 batches"},
    ),
    "no set_epoch": (
        "train(sharded(**FORK), epochs=3, reshuffle=False)",
        {ORDER: "in 3 of 3 epochs.*\n.*set_epoch"},
    ),
    "no set_epoch, and only later epochs shuffle": (
        """
        loader = sharded()
        loader.sampler.shuffle = False
        def shuffle_from_now(step):
            loader.sampler.shuffle = step >= 3
        train(loader, epochs=4, after=shuffle_from_now, reshuffle=False)
        """,
        {ORDER: "in 3 of 4 epochs.*\n.*set_epoch"},
    ),
    "no set_epoch and no loader": (
        """
        model, sampler = DDP(net), DistributedSampler(range(8))
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for epoch in range(2):
            for index in sampler:  # here
                model(data[index]).backward()
                optimizer.step()
        """,
        {ORDER: "in 2 of 2 epochs"},
    ),
    "a sampler shuffles with a fixed seed": (
        """
        class Shuffled(Sampler):
            def __iter__(self):
                return iter(np.random.default_rng(0).permutation(64)[rank::world])
        train(DataLoader(data, 8, sampler=Shuffled()))  # here
        """,
        {ORDER: "Shuffled gave .*\n.*same seed"},
    ),
    "a sampler never learns of the epoch": (
        """
        class Growing(Sampler):
            def __init__(self):
                self.epoch = 0
            def __iter__(self):
                return iter(range(rank, 16 * (1 + self.epoch), world))
        train(DataLoader(data, 8, sampler=Growing()))  # here
        """,
        {"epoch_not_set": "was 0 in all 2 epochs"},
    ),
    "workers copy the dataset's generator": (
        "train(sharded(Noisy(lambda self, index: self.rng.random()), **FORK))",
        {RANDOM: r"dataset\.rng in more than one of 2 workers"},
    ),
    "workers get one seed": (
        """
        noisy = Noisy(lambda self, index: np.random.rand())
        train(sharded(noisy, **FORK, worker_init_fn=lambda worker: np.random.seed(rank)))
        """,
        {RANDOM: r"numpy\.random in more than one of 2 workers"},
    ),
    "ranks have one seed": (
        "torch.manual_seed(0); train(sharded(Noisy(lambda self, index: torch.rand(1)), **FORK))",
        {RANDOM: "from torch on ranks 0, 1"},
    ),
    "epochs have one seed": (
        """
        noisy = Noisy(lambda self, index: random.random())
        train(sharded(noisy, **FORK, worker_init_fn=lambda worker: random.seed(2 * rank + worker)))
        """,
        {RANDOM: "from random in the first two epochs"},
    ),
    "epochs have seeds that differ only in the half which torch ignores": (
        """
        def seed(worker):
            torch.manual_seed(get_worker_info().seed >> 32 << 32 | 2 * rank + worker)
        train(sharded(Noisy(lambda self, index: torch.rand(1)), **FORK, worker_init_fn=seed))
        """,
        {RANDOM: "from torch in the first two epochs"},
    ),
    "two calls in opposite orders": (
        """
        loss, accuracy = torch.ones(1), torch.zeros(1)
        if rank == 0:
            dist.all_reduce(loss)  # here
            dist.all_reduce(accuracy)
        else:
            dist.all_reduce(accuracy)
            dist.all_reduce(loss)
        """,
        {PAIRS: r"`dist.all_reduce\(loss\)` on rank 0 with `dist.all_reduce\(accuracy\)` on rank 1"},
    ),
    "a dictionary in another order": (
        """
        def reduce(metrics):
            for name, value in metrics.items():
                dist.all_reduce(value)  # here
        reduce({name: torch.ones(1) for name in sorted(["loss", "accuracy"], reverse=bool(rank))})
        """,
        {PAIRS: '"accuracy" on rank 0 with "loss" on rank 1'},
    ),
    "two dtypes": (
        "dist.all_reduce(torch.ones(1, dtype=torch.int32 if rank else torch.float32))  # here",
        {PAIRS: "float32 values on rank 0 with int32 values"},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_it_is_found(train, name):
    body, expected = FAULTS[name]
    outcome = train(body)
    assert (outcome.status, [each.check for each in outcome.findings]) == ("passed", list(expected)), outcome
    for finding in outcome.findings:
        assert re.search(expected[finding.check], finding.message), finding.message
        assert finding.ranks == (0, 1)
        line = finding.stack[-1]
        assert line.file.endswith("job.py")
        assert "# here" not in body or line.source.endswith("# here"), outcome


def test_the_keys_of_a_loop_are_not_stored(train):
    outcome = train("""
        import glob, os, sys
        names = [f"patient-{number}" for number in (4711, 4712)]
        for name in sorted(names, reverse=bool(rank)):
            dist.all_reduce(torch.ones(1))
        events = next(each for name, each in sys.modules.items() if name.endswith("observing.events"))
        files = glob.glob(os.path.join(events.run_file(), f"*{os.getpid()}*"))
        stored = b"".join(open(file, "rb").read() for file in files if os.path.isfile(file))
        assert b"all_reduce" in stored and names[0].encode() not in stored
    """)
    assert outcome.status == "passed", outcome
    (finding,) = outcome.findings
    assert re.search(r"paired the key #\w{8} on rank 0 with the key #\w{8} on rank 1", finding.message)


def test_the_odd_rank_is_named(train):
    (finding,) = train("train(after=lambda step: rank == 2 and net[0].bias.data.add_(1))", ranks=3).findings
    assert (finding.ranks, finding.step) == ((0, 2), 1)


def test_a_job_that_fails_has_its_findings_too(train):
    outcome = train("train(DataLoader(data, 8)); raise KeyError")
    assert (outcome.status, [each.check for each in outcome.findings]) == ("failed", [REPEATED])


def test_a_large_epoch_is_estimated_from_a_small_record(train):
    body = """
        import glob, os
        size = 400_000
        class Rows:
            def __len__(self):
                return size
            def __getitems__(self, indices):
                return data[:1]
        sampler = DistributedSampler(Rows(), seed=rank)
        train(DataLoader(Rows(), 20_000, sampler=sampler, collate_fn=abs), epochs=1)
        print(os.path.getsize(f"{os.environ['DDP_REPRO_RUN']}/{os.getpid()}.audit"))
    """
    outcome = train(body)
    repeated, dropped = (int(each.message.split()[1].replace(",", "")) for each in outcome.findings)
    assert (repeated, dropped) == (pytest.approx(100_000, rel=0.15), pytest.approx(100_000, rel=0.15))
    assert int(outcome.ranks[0].output.split()[-1]) < 200_000


def test_lightning_metrics_in_another_order(ddp, lightning_script):
    job = lightning_script("""
        def step(model):
            for name in sorted("ab", reverse=bool(model.global_rank)):
                model.log(name, 1.0, sync_dist=True)
        fit()
    """)
    (finding,) = ddp.run(job, strict=False).findings
    assert finding.check == PAIRS
    assert '"a" on rank 0 with "b" on rank 1' in finding.message
    assert finding.stack[-1].source.startswith("model.log(")


def test_fewer_ranks_than_devices(ddp, lightning_script):
    zeros = dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"), 0)
    outcome = ddp.run(
        lightning_script("fit()"), strict=False, env={"SLURM_NTASKS": 1, "SLURM_JOB_NAME": "train", **zeros}
    )
    assert [each.check for each in outcome.findings] == ["fewer_ranks", DROPPED]
    assert "on 1 rank, with 2 findings\n" in str(outcome)
    assert "asked for 2 devices, and made a group of 1 rank" in outcome.findings[0].message
