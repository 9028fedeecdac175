"""Another torch keeps the user's flavour. The torch here is a toy."""

import pytest


@pytest.fixture
def run(index, script, sandbox, python):
    script("import torch; assert False, torch.__version__")
    return lambda *pins: sandbox.cli("run", "job.py", "--python", python, *(f"--with={pin}" for pin in pins))


def publish(index, name, *versions, **options):
    for version in versions:
        index.publish(name, version, **options)


@pytest.mark.parametrize("flavour", ["+cpu", "+cu121", ""])
def test_the_users_flavour_is_kept(index, python, run, flavour):
    publish(index, "torch", f"3.0{flavour}", "2.5", "2.5+cpu", "2.5+cu121", "2.5+rocm6")
    index.install(python, f"torch===3.0{flavour}")
    result = run("torch==2.5")
    assert f"AssertionError: 2.5{flavour}\n" in result.stdout
    assert "another build" not in result.stderr


def test_a_pin_may_name_another_flavour(index, python, run):
    publish(index, "torch", "2.5+cpu", "2.5+cu121", "2.5+rocm6")
    index.install(python, "torch==2.5+cpu")
    assert "AssertionError: 2.5+cu121\n" in run("torch==2.5+cu121").stdout
    assert run("torch==2.5+xpu").returncode == 2


def test_a_flavour_that_the_index_lacks_is_named(index, python, run):
    publish(index, "torch", "3.0+cpu", "2.5", "2.5+rocm6")
    index.publish("torch", "2.5+cpu", attributes='data-requires-python="&gt;=3.19"')
    index.install(python, "torch==3.0+cpu")
    for _ in ("installed", "cached"):
        result = run("torch==2.5")
        assert "AssertionError: 2.5\n" in result.stdout
        assert "torch 3.0+cpu → 2.5" in result.stdout
        assert result.stderr.count("your torch is 3.0+cpu, but no +cpu build of 2.5") == 1


@pytest.mark.parametrize(("offered", "taken"), [(["", "+cpu", "+rocm6"], "+cpu"), (["", "+rocm6"], "")])
def test_a_torch_that_a_pin_brings_and_its_torchvision_agree_in_flavour(
    index, script, python, offered, taken
):
    publish(index, "torch", "3.0+cpu", *(f"2.5{flavour}" for flavour in offered))
    publish(index, "torchvision", "2+cpu", metadata=["Requires-Dist: torch==3.0"])
    publish(index, "torchvision", "1", "1+cpu", "1+rocm6", metadata=["Requires-Dist: torch==2.5"])
    index.publish("toylib", 1, "def work(): pass", ["Requires-Dist: torch<3"])
    index.install(python, "torch==3.0+cpu", "torchvision==2+cpu")
    changes = index.answer("run job.py --with toylib==1 --python", python)["changes"]
    assert {each["name"]: each["now"] for each in changes} == {
        "torch": f"2.5{taken}",
        "torchvision": f"1{taken}",
    }


def test_a_bisect_does_not_take_a_flavour_for_a_version(index, script, python):
    for version in ("2.4", "2.5", "2.6", "2.7"):
        index.publish("torch", f"{version}+cpu", f"works = {version} < 2.7")
        index.publish("torch", f"{version}+rocm6", "works = False")
    index.install(python, "torch==2.4+cpu")
    script("import torch; assert torch.works")
    answer = index.answer("bisect job.py --package torch --from 2.4 --to 2.7 --cold --python", python)
    assert (answer["before"], answer["after"], answer["changes"]) == ("2.6", "2.7", [])
