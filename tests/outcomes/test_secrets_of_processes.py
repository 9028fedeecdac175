"""Secrets that the controller never had."""

import json
import sys

import pytest


def test_those_of_a_wrapper_script_stay_out_of_the_view(sandbox, script):
    job = script("import os, sys; raise KeyError(os.environ['HUB_TOKEN'], sys.argv[2])")
    wrapper = script(
        f"export HUB_TOKEN=first-zzzz\nexec {sys.executable} {job} --api-key second-zzzz", name="job.sh"
    )
    sandbox.cli("watch", "--dir", "shared", "--", "sh", wrapper)
    (view,) = (sandbox.cwd / "shared").iterdir()
    assert "('<HUB_TOKEN>', '<api-key>')" in view.read_text()
    assert "zzzz" not in view.read_text()


@pytest.mark.parametrize("warm", [False, True])
def test_those_that_a_job_sets_or_passes_on_stay_out_of_the_outcome(ddp, script, warm):
    job = script("""
        import os, subprocess, torch
        subprocess.run("echo $CHILD_TOKEN", shell=True, env={"CHILD_TOKEN": "first-zzzz"})
        subprocess.run(["sh", "-c", "echo $1", "--password", "second-zzzz"])
        os.environ["LATE_TOKEN"] = "third-zzzz"
        print(os.environ["LATE_TOKEN"])
    """)
    outcome = ddp.run(job, warm=warm)
    assert outcome.ranks[0].output.endswith("<CHILD_TOKEN>\n<password>\n<LATE_TOKEN>\n")
    assert "zzzz" not in json.dumps(outcome.as_json())
