"""An option that is declared in JobOptions, and nowhere else, reaches a job from every front."""

import pytest

WITH_COLOUR = """
    import sys
    from dataclasses import dataclass

    from ddp_repro.running import options


    @dataclass(frozen=True, kw_only=True)
    class JobOptions(options.JobOptions):
        colour: str | None = options.option(None, "--colour NAME", "Tell the job a colour.")

        def __post_init__(self):
            super().__post_init__()
            if self.colour:
                object.__setattr__(self, "env", {**(self.env or {}), "COLOUR": self.colour})


    options.JobOptions = JobOptions

    if __name__ == "__main__":
        from ddp_repro.cli import main

        sys.exit(main())
"""


@pytest.fixture
def with_colour(sandbox, script):
    """Runs a module, and returns its exit code and output."""
    script(WITH_COLOUR, name="with_colour.py")

    def run(module, *words):
        process = sandbox.start(module, *words)
        output = "".join(process.communicate())
        return process.returncode, output

    return run


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("run --with toylib==2", 1),
        ("bisect --package toylib --from 1 --to 2", 0),
        ("scan --package toylib", 0),
    ],
)
def test_it_reaches_the_commands(with_colour, index, command, code):
    index.releases("pass", "import os; raise ValueError('it is ' + os.environ['COLOUR'])")
    found, output = with_colour("with_colour", *command.split(), "job.py", "--colour", "teal")
    assert found == code, output
    assert "ValueError: it is teal" in output


def test_it_reaches_the_fixture_and_the_marker(with_colour, script):
    tests = """
        import os
        import pytest

        def colour():
            return os.environ["COLOUR"]

        def test_fixture(ddp):
            assert ddp.run(colour, ranks=1, backend=None, colour="teal").values == ["teal"]

        @pytest.mark.on_ranks(1, backend=None, colour="teal")
        def test_marker():
            assert colour() == "teal"
    """
    code, output = with_colour("pytest", "-p", "with_colour", script(tests, name="test_colour.py"))
    assert code == 0, output
    assert "2 passed" in output
