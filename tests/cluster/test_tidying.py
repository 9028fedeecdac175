"""A watcher tidies its folder while the job goes on."""

import os
import subprocess
import sys

from ddp_repro.cluster.scratch import Scratch
from ddp_repro.inrank.ddp_inrank import IMPORT_ROOT, WATCHED
from ddp_repro.launching.folder import run_folder
from ddp_repro.launching.variables import observer_variables
from ddp_repro.scratch import folder_without_cleaner
from ddp_repro.watching.processes import Processes
from ddp_repro.watching.tracker import Tracker


def test_a_program_that_came_and_went_since_the_last_look_keeps_its_exit_code(script):
    with run_folder(None, folder_without_cleaner()) as folder:
        scratch, processes = Scratch(folder), Processes(1)
        env = {**os.environ, **observer_variables(folder, 0, {}), WATCHED: "1", "PYTHONPATH": IMPORT_ROOT}
        shell = subprocess.Popen(["sh", "-c", '"$@"; true', "sh", sys.executable, script("pass")], env=env)
        processes.kept(shell.pid, 0, warm=False, proxy=0)
        shell.wait()
        scratch.tidy(processes)
        Tracker(folder, processes).update(scratch.events)
    assert [each.exit_code for each in processes.followed() if each.is_program] == [0]
