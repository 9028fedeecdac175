"""What a rank records, and that recording leaves the job as it is."""

import re

from ddp_repro.inrank.ddp_inrank.observing.journal import KEPT_CALLS


def test_steps_batches_and_calls_are_counted_past_a_sigkill(ddp, group_script):
    job = group_script("""
        from torch.distributed.optim import ZeroRedundancyOptimizer
        model = torch.nn.Linear(2, 1)
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1)
        for batch in torch.utils.data.DataLoader(torch.ones(3, 2)):
            model(batch).sum().backward()
            optimizer.step()
        dist.barrier()
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    # ZeRO steps an optimizer inside its own, and then broadcasts each of the two parameters.
    counts = [(rank.steps, rank.batches, rank.collectives) for rank in ddp.run(job, ranks=2).ranks]
    assert counts == [(3, 3, 8)] * 2


def test_the_calls_of_fsdp_are_seen(ddp, group_script):
    job = group_script("""
        from torch.distributed.fsdp import fully_shard
        model = fully_shard(torch.nn.Linear(4, 4), mesh=dist.init_device_mesh("cpu", (2,)))
        loss = model(torch.ones(4)).sum()
        dist.barrier() if rank else loss.backward()
    """)
    calls = ddp.run(job, ranks=2).divergence.calls
    assert {call.ranks: call.op for call in calls} == {(0,): "reduce_scatter", (1,): "barrier"}


def test_the_files_do_not_grow(ddp, script):
    job = script(f"""
        import glob, os, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        for _ in range(2):
            for size in range({KEPT_CALLS + 1}):
                dist.all_reduce(torch.ones(size))
            print([os.path.getsize(file) for file in glob.glob(f"{{os.environ['DDP_REPRO_RUN']}}/*.[je]*")])
    """)
    (rank,) = ddp.run(job, ranks=1).ranks
    first, second = rank.output.splitlines()[-2:]
    assert (first, rank.collectives) == (second, 2 * KEPT_CALLS + 2)


def test_a_function_mode_and_a_traceback_see_nothing_of_it(ddp, group_script):
    job = group_script("""
        import traceback
        class Spy(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                seen.append(function.__name__)
                return function(*args, **kwargs or {})
        seen, group, values = [], dist.group.WORLD, [torch.ones(1)]
        with Spy():
            group.allreduce(values).wait()
        assert seen == [], seen
        try:
            dist.all_reduce(torch.ones(2, 2).to_sparse_csr())
        except NotImplementedError:
            print(traceback.format_exc())
    """)
    outcome = ddp.run(job, ranks=1)
    assert outcome.status == "passed", outcome
    assert "in all_reduce" in outcome.ranks[0].output
    assert not re.search('File ".*ddp_inrank', outcome.ranks[0].output)


def test_a_compiled_step_is_recorded_and_the_recording_is_not_compiled(ddp, group_script):
    job = group_script("""
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph
        @torch.compile(backend=backend)
        def step(values):
            values = values + 1
            dist.barrier()
            return values * 2
        for _ in range(3):
            step(torch.ones(2))
        traced = [code().co_filename for code in torch._dynamo.convert_frame.input_codes.seen if code()]
        print(len(graphs), __file__ in traced, any("ddp_inrank" in file for file in traced))
    """)
    (rank,) = ddp.run(job, ranks=1).ranks
    assert (rank.output.split()[-3:], rank.collectives) == (["2", "True", "False"], 4), rank.output


def test_a_signal_that_comes_during_a_backward_is_handled_after_it(ddp, group_script):
    job = group_script("""
        import ctypes, functools, itertools
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        loss = model(torch.ones(2)).sum()
        signal.signal(signal.SIGUSR1, lambda number, frame: print("handled in", frame.f_code.co_name))
        # A hook without a line of Python, so that the signal is still pending when DDP reduces.
        raises = map(ctypes.CDLL(None)["raise"], itertools.repeat(int(signal.SIGUSR1)))
        loss.grad_fn.register_prehook(functools.partial(next, map({}.get, raises)))
        loss.backward()
    """)
    (rank,) = ddp.run(job, ranks=1).ranks
    assert re.findall("handled in (.*)", rank.output) == ["_engine_run_backward"], rank.output
