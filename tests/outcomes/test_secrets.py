import json

import pytest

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
