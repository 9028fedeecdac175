"""A warm job behaves like a cold one."""

import gzip
import json
import os
import random

import numpy as np
import pytest
import torch

OBSERVER = """
    import atexit, ctypes, gzip, json, multiprocessing, os, signal, sys, tempfile, threading, time
    import lightning.pytorch as pl
    import torch, torchmetrics
    import helper

    rank = os.environ["RANK"]
    torch.distributed.init_process_group("gloo")
    loader = torch.utils.data.DataLoader(range(3), num_workers=2, multiprocessing_context="fork")
    seen = {
        "import rank": [each.rank_zero_only.rank for each in (pl.utilities, torchmetrics.utilities.prints)],
        "argv": sys.argv,
        "orig_argv": sys.orig_argv,
        "cwd": os.getcwd(),
        "path": [entry for entry in sys.path if "tmp" not in os.path.basename(entry)],
        "main": [__name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__).__name__],
        "mp main": sys.modules["__mp_main__"] is sys.modules["__main__"],
        "env": sorted(name for name in os.environ if not name.startswith("DDP_REPRO")),
        "cuda": torch.cuda.is_initialized(),
        "threads": [torch.get_num_threads(), threading.active_count()],
        "handlers": [str(signal.getsignal(number)) for number in range(1, 32)],
        "main thread": threading.main_thread().native_id == os.getpid(),
        "debug folder": torch._dynamo.config.debug_dir_root,
        "stdin": sys.stdin.read(),
        "umask": os.umask(0o22),
        "loaded": [batch.item() for batch in loader],
    }
    print(json.dumps(seen))

    class Noisy:
        def __del__(self):
            print("deleted")

    noisy = Noisy()
    unflushed = open(f"plain{rank}", "w")
    unflushed.write("flushed")
    helper.archive = gzip.open(f"zipped{rank}", "wt")
    helper.archive.write("closed")
    atexit.register(print, "atexit")
    threading.Timer(0.2, print, ["thread"]).start()
    torch.distributed.destroy_process_group()
"""


@pytest.mark.parametrize("target", ["job.py", pytest.param("-m job", marks=pytest.mark.slow)])
def test_a_rank_sees_and_leaves_the_same(ddp, script, tmp_path, target):
    script(OBSERVER)
    script("", name="helper.py")
    warm = ddp.run(target, ranks=2, args=["a b", "-m"], cwd=tmp_path, warm=True)
    assert (tmp_path / "plain1").read_text() == "flushed"
    assert gzip.decompress((tmp_path / "zipped1").read_bytes()) == b"closed"
    cold = ddp.run(target, ranks=2, args=["a b", "-m"], cwd=tmp_path, warm=False)
    assert (warm.status, warm.warm, cold.status, cold.warm) == ("passed", True, "passed", False)
    for one, other in zip(warm.ranks, cold.ranks, strict=True):
        (seen, *ending), (reference, *cold_ending) = one.output.splitlines(), other.output.splitlines()
        assert json.loads(seen) == json.loads(reference)
        assert json.loads(seen)["import rank"] == [one.rank, one.rank]
        assert ending == cold_ending == ["thread", "atexit", "deleted"]


@pytest.mark.parametrize(
    "ending",
    [
        "raise SystemExit(3)",
        "sys.exit('last words')",
        "sys.exit(256)",
        "raise KeyError(1)",
        "raise KeyboardInterrupt",
        "os.kill(os.getpid(), signal.SIGTERM); time.sleep(9)",
        "ctypes.CDLL(None).printf(b'from C')",
        "sys.exit(2**70)",
        "sys.excepthook = lambda *error: sys.exit(7)\nraise KeyError(1)",
        "sys.excepthook = lambda *error: {}[2]\nraise KeyError(1)",
        "class Model:\n    def __call__(self): ...\n    def __del__(self): print('saved')\nmodel = Model()",
    ],
)
def test_endings_are_the_same(ddp, script, ending):
    job = script(f"import ctypes, os, signal, sys, time, torch\n{ending}")
    warm, cold = (ddp.run(job, warm=warm).ranks[0] for warm in (True, False))
    assert (warm.warm, cold.warm) == (True, False)
    for field in ("status", "exit_code", "signal", "error", "output"):
        assert getattr(warm, field) == getattr(cold, field)


def test_output_that_cannot_be_written_fails_the_rank(ddp, script):
    outcome = ddp.run(script("import sys, torch; sys.stdout = open('/dev/full', 'w'); print('lost')"))
    assert (outcome.warm, outcome.status, outcome.ranks[0].exit_code) == (True, "failed", 120)


def draw():
    return random.random(), np.random.rand(), torch.rand(1, dtype=torch.double).item(), hash("text")


def test_random_states_and_hashes_differ(ddp):
    first, second = (ddp.run(draw, ranks=2) for _ in range(2))
    assert first.warm
    for source in range(3):
        assert len({values[source] for values in first.values + second.values}) == 4
    assert first.values[0][3] != first.values[1][3]


def test_a_hash_seed_is_honoured(ddp):
    first, second = ddp.run(draw, ranks=2, env={"PYTHONHASHSEED": 1}).values
    assert first[3] == second[3]


def leave_traces():
    before = (hasattr(torch, "trace_of_a_job"), "TRACE" in os.environ, torch.get_default_dtype())
    torch.trace_of_a_job = os.environ["TRACE"] = "1"
    torch.set_default_dtype(torch.double)
    return before


def test_nothing_is_left_from_an_earlier_job(ddp):
    assert [ddp.run(leave_traces, ranks=1).values for _ in range(2)] == [[(False, False, torch.float)]] * 2


def thread_count():
    return torch.get_num_threads()


def test_a_variable_that_native_code_reads_gets_another_server(ddp):
    outcome = ddp.run(thread_count, ranks=1, env={"OMP_NUM_THREADS": 1})
    assert (outcome.warm, outcome.values) == (True, [1])


def test_a_variable_that_an_import_read_is_honoured_and_learnt(ddp, script):
    job = script("import torch, sympy.core.cache as cache; print(cache.SYMPY_CACHE_SIZE)")
    ddp.run(job)
    outcomes = [ddp.run(job, env={"SYMPY_CACHE_SIZE": 7}) for _ in range(2)]
    assert [outcome.ranks[0].output for outcome in outcomes] == ["7\n", "7\n"]
    assert outcomes[1].warm


def test_a_module_beside_the_script_shadows_the_servers(ddp, script):
    script("print('mine')", name="mpmath.py")
    outcome = ddp.run(script("import torch, mpmath"))
    assert (outcome.warm, outcome.ranks[0].output) == (False, "mine\n")


def test_one_server_serves_many_lightning_releases(ddp, script):
    job = script("import torch, lightning; print(lightning.__version__, hash('text'))")
    printed = []
    for name, version in [("a", "1.0"), ("b", "2.0"), ("a", "3.0.1")]:
        package = script(f"__version__ = {version!r}", name=f"{name}/lightning/__init__.py").parent
        outcome = ddp.run(job, env={"PYTHONPATH": package.parent})
        assert outcome.warm
        printed.append(outcome.ranks[0].output.split())
    assert [version for version, _ in printed] == ["1.0", "2.0", "3.0.1"]
    assert len({seed for _, seed in printed}) == 1


def test_a_library_that_fails_to_import_fails_as_in_a_cold_start(ddp, script):
    package = script("raise ImportError('broken')", name="site/lightning/__init__.py").parent
    outcome = ddp.run(script("import torch, lightning"), env={"PYTHONPATH": package.parent})
    assert (outcome.warm, outcome.cause.type, outcome.cause.message) == (False, "ImportError", "broken")


@pytest.mark.parametrize(("method", "code"), [("terminate", -15), ("kill", -9)])
def test_signals_reach_a_rank_that_the_job_started(ddp, script, method, code):
    job = script(f"""
        import os, subprocess, sys, time, torch
        if "LOCAL_RANK" in os.environ:
            print("up")
            time.sleep(600)
        env = dict(os.environ, LOCAL_RANK="1")
        child = subprocess.Popen([sys.executable, __file__], env=env, stdout=subprocess.PIPE)
        child.stdout.readline()
        child.{method}()
        print(child.wait())
    """)
    outcome = ddp.run(job)
    assert outcome.warm
    assert (outcome.ranks[0].output, outcome.cause.rank) == (f"{code}\n", 1)
    assert outcome.ranks[1].killed_by.file == str(job)
