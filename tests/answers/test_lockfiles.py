"""`upgrade` with files of versions, as people save them."""

import json

import pytest

from ddp_repro.answers.sides import read_sides
from ddp_repro.errors import UsageError

KNOWN = {"lightning", "pytorch-lightning", "torch", "torchmetrics"}
UV_LOCK = """\
version = 1
requires-python = ">=3.10"

[[package]]
name = "job"
version = "0.1.0"
source = { virtual = "." }
dependencies = [{ name = "torch", version = "9.9" }]

[[package]]
name = "lightning"
version = "2.2.5"
source = { registry = "https://example.org/simple" }

[package.optional-dependencies]
extra = [{ name = "rich" }]

[[package]]
name = "torch"
version = "2.2.2"
resolution-markers = ["sys_platform == 'darwin'"]

[[package]]
name = "torch"
version = "2.4.1+cpu"
resolution-markers = [
    "python_full_version >= '3.12' and sys_platform != 'darwin'",
    "python_full_version < '3.12' and sys_platform != 'darwin'",
]
"""
FILES = {
    "requirements.txt": """\
--extra-index-url https://example.org/whl/cpu
# lightning==1.0.0
Lightning[extra] == 2.2.5  # the last that works
-e git+https://example.org/a.git#egg=a
torch==2.2.2; sys_platform == "darwin"
torch==2.4.1+cpu ; sys_platform != "darwin" \\
    --hash=sha256:00 \\
    --hash=sha256:11
    # via lightning
numpy>=1.20,<2
./vendored/thing
""",
    "freeze": """\
## The following requirements were added by pip freeze:
certifi @ file:///croot/certifi_1707229174982/work/certifi
lightning===2.2.5
lightning-utilities==0.11.2
torch @ https://example.org/torch-2.4.1%2Bcpu-cp311-cp311-linux_x86_64.whl#sha256=00
""",
    "in brackets and among bounds": "lightning[extra] (==2.2.5)\ntorch>=2, ==2.4.1+cpu,<3\n",
    "uv.lock": UV_LOCK,
    "poetry.lock": """\
[[package]]
name = "lightning"
version = "2.2.5"
files = [{file = "lightning-2.2.5-py3-none-any.whl", hash = "sha256:00"}]

[package.dependencies]
torch = ">=1.13.0,<4.0"

[[package]]
name = "torch"
version = "2.4.1+cpu"
markers = {main = "sys_platform == \\"linux\\""}

[package.source]
type = "legacy"

[metadata]
lock-version = "2.1"
""",
    "pylock.toml": """\
lock-version = "1.0"
[[packages]]
name = "lightning"
version = "2.2.5"
[[packages.wheels]]
name = "lightning-2.2.5-py3-none-any.whl"
[packages.wheels.hashes]
sha256 = "00"
[[packages]]
name = "torch"
version = "2.4.1+cpu"
marker = "'default' in dependency_groups"
""",
    "environment.yml": """\
name: job
channels: [pytorch, conda-forge]
dependencies:
  - python=3.11
  - pytorch::pytorch=2.4.1+cpu=py3.11_cpu_0
  - pytorch-cuda=12.1
  - pip:
      - --extra-index-url https://example.org/whl
      - lightning==2.2.5  # not conda's
prefix: /opt/conda/envs/job
""",
}


@pytest.fixture
def pins(tmp_path, monkeypatch):
    """Each side is a list of pins and of files' texts."""
    monkeypatch.chdir(tmp_path)

    def read(*sides, encoding="utf-8", newline="\n"):
        def word(text, name):
            if "\n" in text:
                (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
            return name if "\n" in text else text

        words = [
            [word(text, name) for text in side] for side, name in zip(sides, ("old", "new"), strict=True)
        ]
        found = read_sides(*words, KNOWN, None)
        return (*map(sorted, found.pins), " ".join(found.notes(KNOWN)))

    return read


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file_under_any_name(pins, kind, encoding, newline):
    found = pins([], [FILES[kind]], encoding=encoding, newline=newline)
    assert found == ([], ["lightning==2.2.5", "torch==2.4.1+cpu"], "")


def test_included_files_are_followed_once(pins, script):
    script("-r ../new\n-c pins.txt\ntorch", "base/all.txt")
    script("torch==2.4.1", "base/pins.txt")
    assert pins([], ["-r base/all.txt\n"])[1] == ["torch==2.4.1"]


def test_a_side_of_pins_takes_the_rest_from_the_others_file(pins):
    assert pins([UV_LOCK], ["pytorch-lightning==2.6.6"])[1] == [
        "pytorch-lightning==2.6.6",
        "torch==2.4.1+cpu",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "torch>=2.0",
        "torch==2.4.*",
        "torch=2.4",
        "torch @ git+https://example.org/torch@v2.4.1",
        "numpy==2.0.0",
    ],
)
def test_a_version_that_a_file_leaves_open_is_not_guessed(pins, line):
    before, after, notes = pins([UV_LOCK], [f"lightning==2.6.6\n{line}\n"])
    assert (before, after) == (["lightning==2.2.5"], ["lightning==2.6.6"])
    assert "Left out, since --from or --to gives no exact version for Linux: torch" in notes


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("torch>=1.13", "Taken as installed"),
        ("torch", "Taken as installed"),
        ("torch==1.7.*", "Left out"),
        ("pytorch=1.7", "Left out"),
    ],
)
def test_what_is_installed_stands_for_an_old_range_only_if_it_fits(pins, line, note):
    before, _, notes = pins([f"lightning==v2.2.5\n{line}\n"], ["lightning==2.6.6"])
    assert before == ["lightning==2.2.5"]
    assert notes.startswith(note)


def test_of_two_releases_the_user_chooses(pins):
    both = "torch==2.2.2\ntorch==2.4.1\n"
    with pytest.raises(UsageError, match=r"has torch 2\.2\.2 and 2\.4\.1"):
        pins([], [both])
    assert pins([], [both, "torch==2.2.2"])[1] == ["torch==2.2.2"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("uv.lock", "cannot read uv.lock: No such file"),
        ("numpy==2.0.0\n", "pins no release of lightning"),
        ("-r gone.txt\n", "cannot read gone.txt"),
        (UV_LOCK.replace('"2.2.5"', '"2.2.5'), "is malformed"),
        ("dependencies:\n  - a: [\n", "is malformed"),
        ("torch==2.4.1; sys_platfrom = 1\n", "bad marker for torch"),
        ("torch==2.4.1; python_version ~= '3'\n", "bad marker for torch"),
        ("/dev/zero", "is over 32 MB"),
    ],
    ids=range(8),
)
def test_a_bad_file_gets_one_line(pins, text, complaint):
    with pytest.raises(UsageError, match=complaint) as raised:
        pins([], [text])
    assert "\n" not in str(raised.value)


def test_two_files_on_the_command_line(sandbox, script):
    old = script("lightning==2.0.8\ntorch==2.2.2\nnumpy==1.26.4\nray==2.4.0\n", "requirements.txt")
    found = json.loads(
        sandbox.cli("upgrade", "--from", old, "--to", script(UV_LOCK, "uv.lock"), "--json").stdout
    )
    assert (found["from"]["torch"], found["to"]["torch"]) == ("2.2.2", "2.4.1+cpu")
    assert "cpu_tensor_sync_dist" in found["introduced"]
    assert "no_sync_unused_parameters" in found["fixed"]
    assert "The files also differ in job, numpy, which this answer does not cover." in found["limits"]


def test_a_file_that_pins_a_malicious_release_is_refused(sandbox, script):
    result = sandbox.cli("upgrade", "--to", script("pytorch-lightning==2.6.2\n", "requirements.txt"))
    assert (result.returncode, "malicious" in result.stderr) == (2, True)
