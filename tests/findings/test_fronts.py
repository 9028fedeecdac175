"""How findings reach the user, and that looking for them leaves the job as it is."""

import json
import sys

import pytest

from ddp_repro.cli.run import print_outcome
from ddp_repro.cluster.merge import merge
from ddp_repro.cluster.view import read_views
from ddp_repro.inrank.ddp_inrank import AUDIT, IN_DETAIL
from ddp_repro.launching.folder import reserved_port

UNSPLIT = "train(DataLoader(data, 8))"


def test_a_finding_fails_only_when_strict(train, capsys, monkeypatch, pytestconfig):
    outcome = train(UNSPLIT)
    assert [print_outcome(outcome, True, strict) for strict in (False, True)] == [0, 1]
    printed = json.JSONDecoder().raw_decode(capsys.readouterr().out)[0]
    assert (printed["status"], printed["findings"][0]["check"]) == ("passed", "samples_repeated")
    monkeypatch.setattr(pytestconfig.option, "ddp_strict", True)
    assert train(UNSPLIT, strict=False).findings
    with pytest.raises(pytest.fail.Exception, match="with 1 finding\n\nsamples_repeated: "):
        train(UNSPLIT, strict=None)


def test_without_the_audit_the_report_says_so(train):
    outcome = train(UNSPLIT, audit=False)
    assert (outcome.findings, outcome.unchecked) == (
        (),
        ("silent faults, since --no-audit or audit=False was given",),
    )


def test_pytest_shows_the_findings_of_a_test_that_passes(pytester):
    pytester.makepyfile("""
        import pytest

        def mixes_dtypes():
            import torch, torch.distributed as dist
            dist.all_reduce(torch.ones(1, dtype=torch.int32 if dist.get_rank() else torch.float32))

        @pytest.mark.on_ranks(2, strict=True)
        def test_strictly(): mixes_dtypes()

        @pytest.mark.on_ranks(2)
        def test_leniently(): mixes_dtypes()
    """)
    run = pytester.run(sys.executable, "-m", "pytest")
    run.assert_outcomes(passed=1, failed=1)
    run.stdout.fnmatch_lines(["*= ddp-repro findings =*", "*::test_leniently", "  collectives_mismatch: *"])


@pytest.mark.slow
def test_watch_audits_a_job_on_two_nodes(train, sandbox, tmp_path):
    train(
        "train(DataLoader(data.repeat(40, 1) + torch.arange(2560)[:, None] / 1e4, 64))", ranks=1
    )  # writes it
    with reserved_port() as port:
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
        watch = ["ddp_repro", "watch", "--dir", "shared", "--audit", "--", sys.executable, "job.py"]
        for watcher in [sandbox.start(*watch, RANK=rank, GLOO_SOCKET_IFNAME="lo", **group) for rank in "01"]:
            watcher.communicate()
    outcome = merge(read_views(tmp_path / "shared"), 0)
    assert (outcome.status, [each.check for each in outcome.findings]) == ("passed", ["samples_repeated"])
    assert sandbox.cli("inspect", "shared", "--strict").returncode == 1


def test_losses_and_generators_are_bit_identical_with_and_without_it(train):
    body = """
        random.seed(rank), np.random.seed(rank)
        net.insert(1, nn.Dropout(0.5))
        net.register_forward_hook(lambda module, given, output: print(output.sum().item().hex()))
        noisy = Noisy(lambda self, index: torch.rand(1) + random.random() + np.random.rand())
        train(sharded(noisy)), train(sharded(noisy, **FORK), optimizer=torch.optim.Adam(net.parameters()))
        print(torch.rand(1).item(), random.random(), np.random.rand())
    """
    runs = [train(body, audit=False), train(body), train(body, env={AUDIT: IN_DETAIL})]
    outputs = [
        [[x for x in rank.output.splitlines() if x[:2] in "0x -0 0."] for rank in run.ranks] for run in runs
    ]
    assert outputs[0] == outputs[1] == outputs[2]
    assert len(outputs[0][0]) == 17


def test_a_compiled_model_gets_the_same_graphs_and_is_audited(train):
    body = """
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph
        model = DDP(net)
        forward = torch.compile(lambda batch: model(batch.sin()).cos(), backend=backend)
        train(DataLoader(data, 8), forward, torch.optim.SGD(net.parameters(), lr=0.1))
        traced = [code().co_filename for code in torch._dynamo.convert_frame.input_codes.seen if code()]
        print(len(graphs), any("ddp_inrank" in file for file in traced))
    """
    outcome = train(body)
    assert outcome.ranks[0].output.split()[-2:] == ["2", "False"], outcome
    assert "UserWarning" not in outcome.ranks[0].output
    assert [each.check for each in outcome.findings] == ["samples_repeated"]


def test_a_full_record_is_said_and_accuses_nobody(train):
    outcome = train("loader = sharded(); [next(iter(loader)) for _ in range(1030)]; train(loader)")
    assert outcome.findings == ()
    assert "a part of the job, since the record was full or could not be written" in outcome.unchecked
