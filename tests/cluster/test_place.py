import shlex

import pytest

from ddp_repro.cluster.place import find_place

STEP = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_ID": "0",
    "SLURM_PROCID": "1",
    "SLURM_NODEID": "1",
    "SLURM_STEP_NUM_TASKS": "2",
    "SLURM_STEP_NODELIST": "gpu[0-1]",
}


@pytest.mark.parametrize(
    ("command", "env", "count", "index"),
    [
        ("torchrun --nnode 2 --node-r=1 train.py", {}, 2, 1),
        ("torchrun --nnodes 3 --nnodes 2 train.py", {}, 2, None),
        ("torchrun --standalone train.py --nnodes 4 --node_rank 3", {}, None, None),
        ("torchrun -t 3 --no-python --nnodes 2 -m train --nnodes 4", {}, 2, None),
        ("torchrun train.py", {"PET_NNODES": "2:4", "PET_NODE_RANK": "1"}, 2, 1),
        ("torchrun --nnodes 3 train.py", {"PET_NNODES": "2"}, 3, None),
        ("torchrun --nnodes 2 --node_rank 0 --rdzv-backend c10d train.py", {}, 2, None),
        ("bash -c 'cd a && torchrun --nnodes 2 \\\n --node_rank $SLURM_NODEID train.py'", STEP, 2, 1),
    ],
)
def test_torchruns_options_are_read_as_it_reads_them(command, env, count, index):
    place = find_place(shlex.split(command), env)
    assert (place.is_torchrun, place.node_count, place.node_index) == (True, count, index)


def test_another_programs_options_are_not():
    place = find_place(["python", "-c", "print('", "--nnodes", "2"], {"PET_NNODES": "2"})
    assert (place.is_torchrun, place.node_count) == (False, None)


def test_a_task_with_a_terminal_keeps_its_number():
    assert find_place(["python"], {**STEP, "SLURM_PTY_PORT": "4000"}).task == 1


def test_a_task_of_srun_knows_its_step():
    place = find_place(["python"], STEP)
    assert (place.job, place.task, place.node_list) == ("7.0", 1, "gpu[0-1]")


@pytest.mark.parametrize("variable", ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "JSM_NAMESPACE_RANK"])
def test_a_launcher_inside_a_task_gives_the_rank(variable):
    assert find_place(["python"], {**STEP, variable: "5"}).task == 5


@pytest.mark.parametrize(
    ("command", "env"),
    [
        ("python", {"SLURM_STEP_ID": "4294967290"}),
        ("python", {"SLURM_PTY_PORT": "4000"}),
        ("python", {"OMPI_COMM_WORLD_RANK": "5"}),
        ("torchrun --nnodes 4 train.py", {}),
    ],
    ids=["salloc", "srun --pty", "mpirun", "one of several steps"],
)
def test_a_step_that_is_not_the_job_says_nothing_of_its_nodes(command, env):
    place = find_place(command.split(), {**STEP, **env})
    assert (place.job, place.node_index, place.node_list) == ("", None, "")
