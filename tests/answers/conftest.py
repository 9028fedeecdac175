import pytest

from ddp_repro.catalogue.record import read_bug
from ddp_repro.catalogue.results import Run, write_runs

RECORD = """\
# /// script
# [tool.ddp-repro]
# title = "{title}"
# url = "https://example.org/1"
# needs = {{ lightning = ">=1", torch = ">=2.1" }}
#
# [[tool.ddp-repro.case]]
# affects = {{ {affects} }}
# symptom = {{ type = "{error}", message = "boom", through = ["main"] }}
# ///
"""


@pytest.fixture
def toy_bug(script):
    """A bug with stored results: `results` maps each release of lightning to what it showed."""

    def make(
        results, affects='lightning = ">=2,<3"', name="toy", error="KeyError", title="A toy", torch="2.5"
    ):
        bug = read_bug(script(RECORD.format(title=title, affects=affects, error=error), f"scripts/{name}.py"))
        runs = [
            Run("reported", "lightning", v, {"torch": torch}, shown, title) for v, shown in results.items()
        ]
        write_runs(bug, runs)
        return bug

    return make
