import json
import re
import shlex
import subprocess
import sys
from urllib.parse import quote_plus

import pytest

from ddp_repro.inrank.ddp_inrank import IMPORT_ROOT
from ddp_repro.outcomes.secrets import Secrets


@pytest.mark.parametrize(
    "name", ["HF_TOKEN", "WANDB_API_KEY", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "db_pass"]
)
def test_values_of_secret_names_are_hidden(name):
    assert Secrets([(name, "s3cr3t-value")]).hide("got s3cr3t-value.") == f"got <{name}>."


@pytest.mark.parametrize("name", ["PWD", "TOKENIZERS_PARALLELISM", "PATH", "GIT_AUTHOR_NAME", "KEYBOARD"])
def test_other_values_stay(name):
    assert Secrets([(name, "ordinary")]).hide("ordinary") == "ordinary"


def test_a_password_in_a_url_is_hidden():
    url = "https://user:pa55word@example.test/simple"
    assert Secrets([("INDEX", url)]).hide(url) == "https://user:<INDEX>@example.test/simple"


def test_no_part_of_an_outcome_holds_a_secret(ddp, script, monkeypatch):
    monkeypatch.setenv("INHERITED_TOKEN", "inherited-zzzz")
    job = script("""
        import os
        both = os.environ["INHERITED_TOKEN"] + os.environ["GIVEN_KEY"]
        print(both * 20_000)
        try:
            raise KeyError(both)
        except KeyError:
            raise ValueError(dict(os.environ))
    """)
    outcome = ddp.run(job, env={"GIVEN_KEY": "given\nzzzzzz"})
    assert "<INHERITED_TOKEN><GIVEN_KEY>" in outcome.ranks[0].output
    assert "zzz" not in json.dumps(outcome.as_json())


VALUE = "Zq81xw-7Kp2mNv4Rt"


@pytest.mark.parametrize(
    "command",
    [
        "train.py --api-key X",
        "train.py --token=X",
        "train.py --hf_token X --lr 0.1",
        "train.py --wandbApiKey X",
        "train.py --key X",
        "train.py -password X",
        "env A=1 WANDB_API_KEY=X python train.py",
        "train.py wandb.api_key=X",
        "train.py ++logger.comet.api_key=\\'X\\'",
        "train.py --trainer.logger.init_args.api_key X",
        "run train.py --env=HF_TOKEN=X",
        "srun --export=ALL,HF_TOKEN=X,A=1 train.py",
        "bash -c 'HF_TOKEN=X python train.py'",
        "bash -lc 'export HF_TOKEN=\"X\"; python train.py'",
        "bash -c 'cd a && sh -c \"python train.py --api-key X\"'",
        "train.py --db postgres://me:X@host/db",
        "train.py --repo=https://X@host/repo",
        "train.py 'https://host/data?a=1&access_token=X'",
        "train.py --db 'host=a password=X'",
        """train.py --config '{"api_key": "X"}'""",
        "curl -H 'Authorization: Bearer X'",
    ],
)
def test_a_secret_in_a_command_is_hidden_wherever_it_turns_up(command):
    hidden = Secrets(command=shlex.split(command.replace("X", VALUE))).hide(f"python train.py got {VALUE}.")
    assert re.fullmatch(r"python train\.py got <[\w.-]+>\.", hidden)


@pytest.mark.parametrize(
    "command",
    [
        "--tokenizer bert-base-uncased",
        "--max-tokens 1000000",
        "--max_new_tokens=1000000",
        "--token-dropout 0.00001",
        "--pad-token [PAD123]",
        "model.eos_token=endoftext",
        "data.label_key=label_2024",
        "--key val_loss",
        "--api-key-file /run/keys/first",
        "--use-auth-token --verbose",
        "--use-auth-token train.py",
        "--author someone1",
        "--passes 1000000",
        "MAX_TOKENS=1000000",
        "--remote ssh://someone@host:22/repo",
    ],
)
def test_harmless_arguments_stay(command):
    assert Secrets(command=command.split()).hide(command) == command


@pytest.mark.parametrize(
    "spell",
    [
        repr,
        json.dumps,
        shlex.quote,
        quote_plus,
        lambda value: repr(repr([value])),
        lambda value: repr(value.encode()),
        lambda value: repr(f'"{value}"'),
    ],
)
@pytest.mark.parametrize("value", ["zq'zq\\zq", 'zq"zq é\tzq', "zq@zq/zq"])
def test_an_escaped_secret_is_hidden(spell, value):
    assert "zq" not in Secrets(command=["--password", value]).hide(spell(value))


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        (f"bad key {VALUE[:9]}", "bad key <token>"),
        (f"'{VALUE[:8]}...{VALUE[-8:]}'", "'<token>...<token>'"),
        (f"| {VALUE[:9]} |\n| {VALUE[9:]} |", "| <token> |\n| <token> |"),
        ("\x1b[1m".join(VALUE), "<token>"),
    ],
)
def test_a_secret_that_was_cut_is_hidden(text, hidden):
    assert Secrets(command=["--token", VALUE]).hide(text) == hidden


def test_a_word_that_a_password_holds_stays():
    assert Secrets([("DB_PASSWORD", "training-2024")]).hide("in training_step") == "in training_step"


def test_hiding_twice_changes_nothing():
    secrets = Secrets(command=["--password", "password"])
    assert secrets.hide(secrets.hide("a password")) == "a <password>"


@pytest.mark.parametrize(
    "text",
    [
        "Command '['upload', '--api-key', 'X']' returned non-zero exit status 1.",
        "Command 'upload --token X' timed out",
        "+ export HF_TOKEN=X",
        "{'HOME': '/root', 'HF_TOKEN': 'X'}",
        'os.environ["HF_TOKEN"] = "X"',
        "Namespace(api_key='X')",
        "overrides: ['wandb.api_key=X']",
        "cannot reach redis://:X@host:6379",
    ],
)
def test_a_secret_that_the_text_itself_names_is_hidden(text):
    assert VALUE not in Secrets().hide(f"{VALUE} {text.replace('X', VALUE)}")


@pytest.mark.parametrize(
    "text",
    [
        "login(api_key=args.api_key, token=read_token(1))",
        "login(API_KEY=os.environ['API_KEY'])",
        "error: --api-key expects a value",
        "usage: train.py [--api-key API_KEY]",
        "could not find key='val_acc_top5'",
        "Tokenizer(pad_token='[PAD123]')",
        'connect(f"postgres://me:{password}@host")',
    ],
)
def test_code_and_prose_about_secrets_stay(text):
    assert Secrets().hide(text) == text


def test_a_process_tells_of_the_secrets_that_only_it_has(tmp_path):
    tells = "import sys; from ddp_inrank.observing import secrets; secrets.tell(sys.argv[1])"
    command = [sys.executable, "-c", tells, tmp_path, "--api-key", "from-argument"]
    subprocess.run(command, env={"PYTHONPATH": IMPORT_ROOT, "HF_TOKEN": "from-variable"}, check=True)
    secrets = Secrets()
    secrets.take_in(tmp_path)
    assert secrets.hide("from-argument from-variable") == "<api-key> <HF_TOKEN>"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_run_hides_its_arguments_and_literals_in_the_source(sandbox, script, form):
    job = script("""
        import subprocess, sys
        print(sys.argv[2], sys.argv[4])
        subprocess.run(["false", "--token", "literal-zzzz"], check=True)
    """)
    told = sandbox.cli("run", job, *form, "--", "--api-key", "given-zzzz", "--tokenizer", "bert-base").stdout
    assert "<api-key> bert-base" in told
    assert "zzzz" not in told


def test_a_complaint_about_the_call_hides_them(sandbox):
    complaint = sandbox.cli("watch", "--dir", "shared", "--", "HF_TOKEN=given-zzzz", "python").stderr
    assert complaint == "ddp-repro: no program named HF_TOKEN=<HF_TOKEN>\n"
