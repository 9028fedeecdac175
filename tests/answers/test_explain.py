import gzip
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tracemalloc

import pytest
from msgspec.structs import replace

from ddp_repro.answers.explain import explain_log
from ddp_repro.answers.matching import match_outcome
from ddp_repro.catalogue.index import all_bugs, find_bug
from ddp_repro.catalogue.record import read_bug
from ddp_repro.catalogue.trial import Trial
from ddp_repro.running.options import JobOptions
from ddp_repro.running.subject import known_bug

BUGS = all_bugs()
MESSAGE = "RuntimeError: No backend type associated with device type cpu"


def answer(log, bugs=BUGS):
    data = log if isinstance(log, bytes) else log.encode()
    return explain_log(io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace"), bugs).as_json()


def explain(log):
    return answer(log)["matches"]


def traceback(functions, error):
    frames = (f'  File "/lib/{name}.py", line 7, in {name}\n    call()\n' for name in functions.split())
    return f"Traceback (most recent call last):\n{''.join(frames)}{error}\n"


def dump(*stacks):
    return "".join(
        f'Process {pid}: python\nThread {pid} (idle): "MainThread"\n'
        + "".join(f"    {name} (lib/{name}.py:7)\n" for name in reversed(stack.split()))
        + 'Thread 9 (idle): "Thread-1"\n    wait (threading.py:1)\n    _bootstrap (threading.py:2)\n'
        for pid, stack in enumerate(stacks, 100)
    )


def prefixed(text, prefix):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def interleaved(*texts):
    return "".join(map("".join, zip(*(text.splitlines(keepends=True) for text in texts), strict=True)))


@pytest.fixture(scope="module")
def real_log(ddp, tmp_path_factory):
    outcome = ddp.run(
        find_bug("cpu_tensor_sync_dist").script, fake_gpus=2, cwd=tmp_path_factory.mktemp("job")
    )
    return re.sub(r"\[rank\d\]: ", "", outcome.ranks[outcome.cause.rank].output)


PASTED = {
    "plain": lambda log: log,
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "utf-16": lambda log: log.encode("utf-16"),
    "stray bytes": lambda log: b"\xff\x00\xc3(" + log.encode().replace(b"\n", b"\xfe\n"),
    "colour": lambda log: re.sub(r'("[^"]*"|\d+|RuntimeError)', "\x1b[1;35m\\1\x1b[0m", log),
    "no indent": lambda log: re.sub(r"(?m)^ +", "", log),
    "timestamps": lambda log: prefixed(log, "2027-01-04T10:00:00Z [1,3]<stderr>:"),
    "interleaved": lambda log: interleaved(prefixed(log, "[rank0]: "), prefixed(log, " 1: [rank1]: ")),
    "interleaved without prefixes": lambda log: interleaved(log, log),
    "progress bars": lambda log: log.replace("\n", "\n\rEpoch 0:  50%|██   | 1/2 [00:01<00:01]\r"),
    "no last newline": lambda log: "x" * 10**7 + log.strip(),
}


@pytest.mark.parametrize("form", PASTED)
def test_a_real_log_is_recognised_as_people_paste_it(real_log, form):
    assert explain(PASTED[form](real_log)) == ["cpu_tensor_sync_dist"]


@pytest.mark.parametrize("width", [60, 77, 100])
def test_rich_boxes_are_read_at_any_width(ddp, script, width):
    job = script(f"""
        import lightning, runpy, sys
        from rich.console import Console
        from rich.traceback import install
        install(console=Console(width={width}, force_terminal=True, stderr=True), max_frames=0)
        sys.path.insert(0, "{find_bug("cpu_tensor_sync_dist").script.parent}")
        runpy.run_module("cpu_tensor_sync_dist", run_name="__main__")
    """)
    log = ddp.run(job, ranks=2, fake_gpus=2, cwd=job.parent).ranks[0].output
    assert "│" in log
    assert explain(log) == ["cpu_tensor_sync_dist"]


def test_a_huge_log_is_streamed(real_log, tmp_path):
    with (tmp_path / "log").open("w+") as log:
        log.writelines(["INFO train.py:12 step 1 loss 0.5\n" * 30_000] * 100)
        log.write(real_log)
        log.seek(0)
        tracemalloc.start()
        matches = explain_log(log, BUGS).suspects.confirmed
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert [bug.id for bug in matches] == ["cpu_tensor_sync_dist"]
    assert peak < (tmp_path / "log").stat().st_size / 4


@pytest.mark.parametrize(
    "log",
    [
        "",
        MESSAGE,
        traceback("main load", "KeyError: 'label'"),
        traceback("main all_reduce", MESSAGE),
        traceback("compute _sync_ddp all_reduce", "KeyError: 1") + traceback("main all_reduce", MESSAGE),
        "[rank1]:[E ProcessGroupNCCL.cpp:563] Watchdog caught collective operation timeout: WorkNCCL("
        "OpType=ALLREDUCE, Timeout(ms)=1800000) ran for 1800062 milliseconds before timing out.",
        traceback("fit optimizer_step backward", "RuntimeError: NCCL communicator was aborted: timeout"),
        traceback("fit barrier", "RuntimeError: Timed out waiting 1800000ms for recv operation to complete"),
        dump("fit optimizer_step backward", "fit __next__ _get_data"),
        dump("fit advance _broadcast_sigterm_tensor broadcast"),
        dump("fit save_checkpoint write", "fit save_checkpoint barrier"),
        dump("fit save_checkpoint barrier", "fit save_checkpoint barrier"),
        dump("setup_distributed init_process_group _create_c10d_store", "main download"),
        traceback("compute _sync_ddp", "_queue.Empty") + traceback("main all_reduce", MESSAGE),
        interleaved(
            prefixed(traceback("compute _sync_ddp all_reduce", "KeyError: 1"), "0: [rank0]: "),
            prefixed(traceback("main evaluate all_reduce", MESSAGE), "0: [rank1]: "),
        ),
    ],
    ids=range(15),
)
def test_a_generic_failure_names_no_bug(log):
    assert explain(log) == []


@pytest.mark.parametrize(
    ("log", "first"),
    [
        (traceback("on_train_epoch_end compute _sync_ddp all_reduce", MESSAGE), "cpu_tensor_sync_dist"),
        (
            dump("optimizer_step backward", "on_validation_end save_checkpoint barrier"),
            "save_checkpoint_on_rank_zero",
        ),
        (dump("fit save_checkpoint barrier", "file_exists broadcast"), "save_checkpoint_on_rank_zero"),
        (dump("fit on_validation_end save_checkpoint barrier"), "save_checkpoint_on_rank_zero"),
        (
            dump("optimizer_step backward", "on_exception save_checkpoint barrier"),
            "exception_checkpoint_hides_error",
        ),
        (
            traceback("setup_distributed init_process_group _create_c10d_store", "KeyboardInterrupt"),
            "stray_local_rank",
        ),
    ],
    ids=range(6),
)
def test_another_way_into_a_bug_is_recognised(log, first):
    assert explain(log)[0] == first


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("py-spy"), reason="py-spy needs root")
def test_a_real_py_spy_dump_is_recognised(sandbox):
    script = find_bug("stray_local_rank").script
    job = sandbox.start(
        "ddp_repro", "watch", "--dir=shared", sys.executable, script,
        LOCAL_RANK="0", GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo",
    )  # fmt: skip
    sandbox.wait_until(lambda: "_create_c10d_store" in sandbox.cli("inspect", "shared").stdout)
    (rank,) = (each for each in sandbox.processes() if each.cmdline()[1:2] == [str(script)])
    dumped = subprocess.run(
        ["py-spy", "dump", "--pid", str(rank.pid)], capture_output=True, check=True
    ).stdout
    job.kill()
    job.communicate()
    assert explain(dumped) == ["stray_local_rank"]


def test_an_outcome_names_only_bugs_that_its_versions_have(ddp, tmp_path):
    outcome = ddp.execute(
        known_bug(Trial(find_bug("cpu_tensor_sync_dist"), "reported"), JobOptions(cwd=tmp_path))
    )
    older = tuple(replace(rank, versions={"pytorch-lightning": "2.0.8"}) for rank in outcome.ranks)
    assert [bug.id for bug in match_outcome(outcome).confirmed] == ["cpu_tensor_sync_dist"]
    assert match_outcome(replace(outcome, ranks=older)).confirmed == []


def test_a_users_hung_script_is_told_its_bug_and_workaround(sandbox, lightning_script):
    report = sandbox.cli("run", lightning_script("fit()"), "--env", "LOCAL_RANK=0").stdout
    assert "Matches the known bug stray_local_rank" in report
    assert "workaround: Unset LOCAL_RANK" in report


def test_a_log_can_come_through_standard_input(real_log):
    command = [sys.executable, "-m", "ddp_repro", "explain", "-", "--json"]
    printed = subprocess.run(command, input=real_log, capture_output=True, text=True, check=True).stdout
    assert json.loads(printed)["matches"] == ["cpu_tensor_sync_dist"]


def test_a_gzipped_log_is_read_and_a_cut_one_is_refused(sandbox, real_log, tmp_path):
    log, packed = tmp_path / "slurm.out", gzip.compress(real_log.encode())
    log.write_bytes(packed)
    assert json.loads(sandbox.cli("explain", log, "--json").stdout)["matches"] == ["cpu_tensor_sync_dist"]
    log.write_bytes(packed[:-40])
    result = sandbox.cli("explain", log)
    assert (result.returncode, "is damaged" in result.stderr) == (2, True)


def test_a_traceback_without_its_top_is_confirmed(real_log):
    assert explain(real_log[real_log.rindex("in compute") - 30 :]) == ["cpu_tensor_sync_dist"]


@pytest.mark.parametrize(
    "log",
    [
        MESSAGE,
        MESSAGE.partition(": ")[2],
        f"step 7\n[rank1]: {MESSAGE}\nsrun: error: node1: task 1: Exited with exit code 1\n",
        traceback("main fit", "...") + traceback("all_reduce", MESSAGE).partition("\n")[2],
    ],
    ids=["error line", "message", "among other lines", "middle cut"],
)
def test_a_telling_message_without_its_frames_is_possible(log):
    assert answer(log)["matches"] == []
    assert answer(log)["possible"] == ["cpu_tensor_sync_dist", "second_validate_syncs_on_cpu"]


@pytest.mark.parametrize(
    "log",
    [
        "FileNotFoundError: [Errno 2] No such file or directory: '/data/last.ckpt'",
        traceback("main read_csv", "FileNotFoundError: [Errno 2] No such file or directory: 'train.csv'"),
        "RuntimeError: Expected all tensors to be on the same device, but found at least two devices",
        "KeyError: 'label'",
        "AssertionError",
        "the job hangs",
    ],
    ids=range(6),
)
def test_a_common_message_is_nothing(log):
    assert (answer(log)["matches"], answer(log)["possible"]) == ([], [])


def test_a_message_that_only_public_reports_show_is_possible(sandbox, tmp_path):
    method = "<method 'run_backward' of 'torch._C._EngineBase' objects>"
    (tmp_path / "log").write_text(f"SystemError: {method} returned NULL without setting an error\n")
    answer = json.loads(sandbox.cli("explain", "log", "--json").stdout)
    assert (answer["matches"], answer["possible"]) == ([], ["static_graph_no_sync"])


def test_a_traceback_without_its_error_is_possible_by_many_frames():
    frames = "execute_remote _worker_setup torch_distributed_backend on_gpu"
    assert answer(traceback(frames, ""))["possible"] == ["ray_fractional_gpu"]
    assert answer(traceback(frames, "KeyError: 1"))["possible"] == []


def test_a_common_message_with_only_its_innermost_frame_is_possible():
    error = "KeyError: 'optimizer_states'"
    assert answer(traceback("save_checkpoint", error))["possible"] == ["fsdp_sharded_weights_only"]
    assert answer(traceback("resume", error))["possible"] == []


@pytest.mark.parametrize(
    "log",
    [
        traceback("main backward backward", "RuntimeError: Expected to mark a variable ready only once."),
        traceback("load_checkpoint _load_checkpoint load", "UnpicklingError: Weights only load failed."),
        traceback(
            "setup_distributed init_process_group _create_c10d_store",
            "DistNetworkError: The client socket has timed out after 1800s",
        ),
    ],
    ids=["shared parameter", "downloaded weights", "unreachable node"],
)
def test_a_look_alike_is_never_matched(log):
    assert explain(log) == []


def test_a_log_that_two_bugs_fit_confirms_neither(toy_bug):
    bugs = [toy_bug({}, name="new"), toy_bug({}, name="old", affects='lightning = "<2"')]
    log = traceback("main", "KeyError: boom")
    assert (answer(log, bugs)["matches"], answer(log, bugs)["possible"]) == ([], ["new", "old"])
    told_apart = answer(f"{log}lightning==1.9.0\n", bugs)
    assert (told_apart["matches"], told_apart["ruled_out"]) == (["old"], ["new"])


def test_a_symptom_with_other_causes_is_never_confirmed(toy_bug):
    file = toy_bug({}).script
    file.write_text(file.read_text().replace("# symptom", "# other-causes = true\n# symptom"))
    found = answer(traceback("main", "KeyError: boom"), [read_bug(file)])
    assert (found["matches"], found["possible"]) == ([], ["toy"])


@pytest.mark.parametrize(
    ("lines", "versions"),
    [
        ("pytorch-lightning==2.0.8\r", {"lightning": "2.0.8"}),
        ("\t- lightning:         2.2.0.post0\n\t- lightning-utilities: 0.10.1", {"lightning": "2.2.0.post0"}),
        ("#- PyTorch Lightning Version (e.g., 1.5.0): 2.1.3", {"lightning": "2.1.3"}),
        ("PyTorch version: 2.1.0+cu121\n[pip3] torch==2.1.0\n[pip3] torchvision==0.16.0", {"torch": "2.1.0"}),
        ("[conda] pytorch   2.4.1   py3.11_cuda12.1_cudnn9.1.0_0   pytorch", {"torch": "2.4.1"}),
        ("torchmetrics      1.3.1", {"torchmetrics": "1.3.1"}),
        (
            "Lightning automatically upgraded your loaded checkpoint from v1.5.0 to v2.2.5. To",
            {"lightning": "2.2.5"},
        ),
        ("vllm 0.4.0 requires torch==2.1.2\nIn PyTorch 2.6.0, a default changed", {}),
        ("It worked with\nlightning==2.0.8\nand fails with\nlightning==2.1.0", {}),
        (" - lightning==2.0.8\n + lightning==2.4.0\n + torch==2.4.1", {"torch": "2.4.1"}),
        ("lightning          2.3.0   /home/me/lightning\npytorch-lightning  1.9.5", {}),
        ('File "/site-packages/lightning/a.py"\npytorch-lightning==1.9.5', {}),
        ('File "/site-packages/lightning/a.py"\nPyTorch Lightning Version: 2.1.3', {"lightning": "2.1.3"}),
        (
            'File "/site-packages/pytorch_lightning/a.py"\nlightning==2.3.0\npytorch_lightning==1.9.5',
            {"lightning": "1.9.5"},
        ),
    ],
    ids=range(14),
)
def test_the_versions_that_a_log_states(lines, versions):
    assert answer(f"{lines}\n")["versions"] == versions


def test_an_error_after_a_whole_traceback_does_not_get_its_frames(real_log):
    assert explain(real_log.replace(MESSAGE, f"KeyError: 1\n{MESSAGE}")) == []


@pytest.mark.parametrize("time", ["2027-01-04T10:00:00.123Z ", "[2027-01-04 10:00:00,123] ", "10:00:00 "])
def test_timestamps_do_not_join_two_tracebacks(real_log, time):
    log = real_log.replace(MESSAGE, "StopIteration") + traceback("main", MESSAGE)
    assert explain(prefixed(log, time)) == []
    assert explain(prefixed(real_log, time)) == ["cpu_tensor_sync_dist"]


def test_a_version_without_the_bug_rules_it_out(real_log):
    found = answer(f"{real_log}\n[pip3] lightning==2.0.8\n")
    assert (found["matches"], found["possible"], found["ruled_out"]) == ([], [], ["cpu_tensor_sync_dist"])
