"""Jobs that a naive rule would accuse."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

HEALTHY = {
    "the usual loop": "train()",
    "workers": "train(sharded(**FORK, persistent_workers=True), epochs=3)",
    "a padded epoch": "train(sharded(data[:37]))",
    "drop_last": """
        sampler = DistributedSampler(data[:45], drop_last=True)
        train(DataLoader(data[:45], 8, sampler=sampler, drop_last=True))
    """,
    "unshuffled": """
        train(DataLoader(data, 8, sampler=DistributedSampler(data, shuffle=False)), reshuffle=False)
    """,
    "batch norm": "train(model=DDP(nn.Sequential(nn.BatchNorm1d(4), net), broadcast_buffers=False))",
    "bfloat16 and a frozen layer": """
        net[0].requires_grad_(False)
        net.bfloat16().register_forward_pre_hook(lambda module, given: given[0].bfloat16())
        train()
    """,
    "a loss that is NaN": "train(sharded(data * float('nan')))",
    "ZeRO": """
        from torch.distributed.optim import ZeroRedundancyOptimizer
        train(optimizer=ZeroRedundancyOptimizer(net.parameters(), torch.optim.Adam))
    """,
    "FSDP2": """
        from torch.distributed.fsdp import fully_shard
        train(model=fully_shard(net, mesh=dist.init_device_mesh("cpu", (2,))))
    """,
    "tensor parallelism": """
        from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
        plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
        train(DataLoader(data, 8), parallelize_module(net, dist.init_device_mesh("cpu", (2,)), plan))
    """,
    "tensor parallelism by hand, from one seed": """
        def gather(module, given, output):
            others = output.detach().clone()
            dist.all_reduce(others)
            return output * (1 + rank) + others
        net.register_forward_hook(gather)
        train(DataLoader(data, 8), net)
    """,
    "a pipeline": """
        layer = nn.Linear(4, 4)
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
        for batch in DataLoader(data, 8):
            dist.recv(batch, 0) if rank else dist.send(batch, 1)
            layer(batch).sum().backward()
            optimizer.step()
    """,
    "gradients averaged by hand": """
        train(model=net, before=lambda step: [dist.all_reduce(p.grad) for p in net.parameters()])
    """,
    "local SGD": """
        def average(step):
            for each in net.parameters() if step % 3 == 2 else ():
                dist.all_reduce(each.data)
                each.data /= world
        model = DDP(net)
        with model.no_sync():
            train(model=model, after=average)
    """,
    "post-local SGD, before its first average": """
        from torch.distributed.algorithms.ddp_comm_hooks import post_localSGD_hook as local
        model = DDP(net)
        state = local.PostLocalSGDState(None, dist.new_subgroups(1)[0], 2)
        model.register_comm_hook(state, local.post_localSGD_hook)
        train(model=model)
    """,
    "a parameter that DDP ignores": """
        DDP._set_params_and_buffers_to_ignore_for_model(net, ["2.weight", "2.bias"])
        train()
    """,
    "a head of its own on each rank": """
        model = nn.Sequential(DDP(net), nn.Linear(1, 1))
        train(model=model)
    """,
    "a model of its own on each rank": "train(DataLoader(data, 8, shuffle=True), net)",
    "a probe that only rank 0 trains": """
        probe = nn.Linear(4, 1)
        optimizer = torch.optim.SGD(probe.parameters(), lr=0.1)
        train(before=lambda step: rank or (probe(data).sum().backward(), optimizer.step()))
    """,
    "uneven inputs under Join": """
        model = DDP(net)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for epoch in range(2):
            with model.join():
                train(DataLoader(torch.randn(8 + 16 * (rank == epoch), 4), 8), model, optimizer, epochs=1)
    """,
    "accumulation under no_sync": """
        model, loader = DDP(net), sharded(batch_size=4)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for place, batch in enumerate(loader):
            model.require_backward_grad_sync = place % 2
            model(batch).sum().backward()
            place % 2 and optimizer.step()
    """,
    "drawing with replacement": "train(DataLoader(data, 8, sampler=RandomSampler(data, True, 32)))",
    "weighted drawing": "train(DataLoader(data, 8, sampler=WeightedRandomSampler(torch.arange(64.0), 64)))",
    "an oversampled subset": "train(sharded(Subset(data, [*range(60), 1, 2, 3, 4])))",
    "subsets by hand": "train(DataLoader(Subset(data, range(rank, 64, world)), 8, shuffle=True))",
    "slices by hand": "train(DataLoader(data[rank::world], 8))",
    "synthetic data on each rank": "train(DataLoader(torch.randn(32, 4), 8, shuffle=True))",
    "synthetic data on each rank, with a sampler": "train(sharded(torch.randn(32, 4)))",
    "equal dummy samples": "train(DataLoader(torch.ones(32, 4), 8))",
    "equal labels beside other inputs": """
        pairs = TensorDataset(torch.randn(32, 4), torch.arange(32))
        train(DataLoader(pairs, 8, collate_fn=lambda rows: default_collate(rows)[0]))
    """,
    "one split on every rank": """
        train(sharded(random_split(data, [48, 16], torch.Generator().manual_seed(1))[0]))
    """,
    "a sampler that takes a part": """
        train(DataLoader(data, 8, sampler=SubsetRandomSampler(range(16 * rank, 16 * rank + 16))))
    """,
    "repeated augmentation": """
        class Twice(Sampler):
            def __iter__(self):
                return iter(torch.arange(32).roll(rank).tolist())
        train(DataLoader(data, 8, sampler=Twice()))
    """,
    "each rank slices one large batch": """
        model = DDP(net)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        train(DataLoader(data, 16), lambda batch: model(batch[rank::world]), optimizer)
    """,
    "shortened epochs": """
        model, loader = DDP(net), sharded(batch_size=2, **FORK)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for epoch in range(2):
            loader.sampler.set_epoch(epoch)
            train([batch for _, batch in zip(range(3), loader)], model, optimizer, 1, reshuffle=False)
    """,
    "every rank validates on all the data": """
        validation = DataLoader(data, 8)
        train(before=lambda step: list(validation), after=lambda step: next(iter(validation)))
    """,
    "a validation batch now and then": """
        validation = iter(DataLoader(data, 8))
        train(before=lambda step: step % 3 or next(validation))
    """,
    "validation without set_epoch": """
        validation = sharded()
        train(after=lambda step: list(validation))
    """,
    "a short loader that starts again beside a long one": """
        long, short = sharded(batch_size=4), DataLoader(data[:16], 4, sampler=DistributedSampler(data[:16]))
        again = (batch for _ in range(4) for batch in short)
        train((torch.cat(pair) for pair in zip(long, again)), epochs=1, reshuffle=False)
    """,
    "two runs with one seed": "train(epochs=1), train(epochs=1)",
    "noise in seeded workers": """
        train(sharded(Noisy(lambda self, index: torch.rand(1) + random.random() + np.random.rand()), **FORK))
    """,
    "noise that belongs to a sample": """
        def noise(self, index):
            torch.manual_seed(index), np.random.seed(index)
            return torch.rand(1) + np.random.rand()
        noisy = Noisy(noise)
        train(DataLoader(noisy, 8, sampler=DistributedSampler(noisy, shuffle=False)), epochs=3)
    """,
    "one seed and no noise": "torch.manual_seed(0); train(sharded(**FORK))",
    "a split stream": "train(DataLoader(Stream(lambda own, of: data[rank::world][own::of]), 8, **FORK))",
    "a stream that all shuffle alike before they split it": """
        torch.manual_seed(0)
        train(DataLoader(Stream(lambda own, of: data[torch.randperm(64)][rank::world]), 8))
    """,
    "a stream of dummies": "train(DataLoader(Stream(lambda own, of: torch.ones(32, 4)), 8, **FORK))",
    "a stream that draws from a small pool": """
        train(DataLoader(Stream(lambda own, of: data[torch.randint(64, [64])]), 8, **FORK))
    """,
    "batches by hand": "train([torch.randn(8, 4) for _ in range(6)], reshuffle=False)",
    "one dummy batch by hand": "train([torch.ones(8, 4)] * 6, reshuffle=False)",
    "a shard of tokens on each rank, cut at the same places": """
        class Windows(Dataset):
            def __init__(self, tokens):
                self.tokens, self.starts = tokens, range(0, len(tokens), 4)
            def __len__(self):
                return len(self.starts)
            def __getitem__(self, index):
                return self.tokens[self.starts[index] :][:4]
        train(DataLoader(Windows(torch.randn(128)), 8, shuffle=True))
    """,
    "a folder on each rank, with the same names in it": """
        from pathlib import Path
        class Files(Dataset):
            def __init__(self, folder):
                self.folder, self.names = folder, sorted(each.name for each in folder.iterdir())
            def __len__(self):
                return len(self.names)
            def __getitem__(self, index):
                return torch.load(self.folder / self.names[index])
        Path(f"part{rank}").mkdir()
        for number in range(16):
            torch.save(torch.randn(4), f"part{rank}/{number}.pt")
        train(DataLoader(Files(Path(f"part{rank}")), 8))
    """,
    "a sampler that knows its rank, around one that splits": """
        class Logged(Sampler):
            def __init__(self, sampler):
                self.sampler, self.rank, self.world_size = sampler, rank, world
            def __iter__(self):
                return iter(self.sampler)
        train(DataLoader(data, 8, sampler=Logged(DistributedSampler(data))), epochs=1)
    """,
    "an unshuffled stream that knows its length": """
        stream = Stream(lambda own, of: data[rank::world])
        stream._num_samples = 32
        train(DataLoader(stream, 8))
    """,
    "a stream whose settings turn its shuffle off": """
        from argparse import Namespace
        class Rows(IterableDataset):
            def __init__(self, settings):
                self.settings = settings
            def __iter__(self):
                rows = list(data[rank::world])
                if self.settings.shuffle:
                    random.shuffle(rows)
                return iter(rows)
        train(DataLoader(Rows(Namespace(shuffle=False)), 8))
    """,
    "two loaders from one line, side by side": """
        pair = [sharded(Noisy(lambda self, index: torch.rand(1)) + Noisy(lambda *_: 0)) for _ in range(2)]
        train((torch.cat(both) for both in zip(*pair)), epochs=1, reshuffle=False)
    """,
    "a loader for each part of the data, in turn": """
        parts = [data[:16] + 0, data[16:32] + 0], [data[32:48] + 0, data[48:] + 0]
        loaders = [sharded(torch.utils.data.ConcatDataset(part)) for part in parts]
        train((batch for loader in loaders for batch in loader), epochs=1, reshuffle=False)
    """,
    "a parameter that is a slice of a larger tensor": """
        net[0].weight = nn.Parameter(torch.randn(4, 8)[:, :4])
        train()
    """,
    "broadcasts from each rank in turn": """
        mine, theirs = torch.ones(2), torch.zeros(2)
        for source in [0, 1, 0, 1]:
            if rank == source:
                dist.broadcast(mine, source)
            else:
                dist.broadcast(theirs, source)
    """,
    "a branch that the data picks": """
        for step in range(4):
            if (step + rank) % 2:
                dist.all_reduce(torch.ones(1))
            else:
                dist.all_reduce(torch.zeros(1))
    """,
    "a loop over each rank's own files": """
        for name in [f"{rank}-a.txt", f"{rank}-b.txt"]:
            dist.all_reduce(torch.ones(1))
    """,
}


@pytest.mark.parametrize("name", HEALTHY)
def test_it_has_no_finding(train, name):
    outcome = train(HEALTHY[name])
    assert (outcome.status, outcome.findings) == ("passed", ()), outcome
    assert not any("the record" in each for each in outcome.unchecked)


@settings(max_examples=12)
@given(st.integers(1, 64), st.integers(1, 40), st.booleans(), st.booleans(), st.booleans())
def test_no_size_of_a_split_dataset_has_one(train, size, batch, shuffle, sampler_drops, loader_drops):
    outcome = train(f"""
        sampler = DistributedSampler(data[:{size}], shuffle={shuffle}, drop_last={sampler_drops})
        train(DataLoader(data[:{size}], {batch}, sampler=sampler, drop_last={loader_drops}), epochs=3)
    """)
    assert (outcome.status, outcome.findings) == ("passed", ()), outcome


def test_replicas_are_compared_within_their_own_group(train):
    body = """
        group = dist.new_subgroups(2)[0]
        sampler = DistributedSampler(data, 2, rank % 2)
        train(DataLoader(data, 8, sampler=sampler), DDP(nn.Linear(4, 1), process_group=group))
    """
    outcome = train(body, ranks=4)
    assert (outcome.status, outcome.findings) == ("passed", ()), outcome
    assert "weights over 8 steps" in outcome.checked


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("FSDP2", "weights, since they are sharded"),
        ("tensor parallelism", "repeated samples, since without DDP"),
        ("local SGD", "weights, since the job seems to average them itself"),
        ("batches by hand", "samples and their order, since no DataLoader"),
        ("a branch that the data picks", "weights and samples, since no step"),
    ],
)
def test_the_report_says_what_was_not_checked(train, name, reason):
    assert f"\nnot checked: {reason}" in str(train(HEALTHY[name]))
