import json

import pytest


@pytest.fixture
def inspect(sandbox):
    """The report on the folder `shared`, once it meets a condition."""

    def look(condition=lambda outcome: True):
        def is_met():
            result = sandbox.cli("inspect", "shared", "--json")
            look.outcome = json.loads(result.stdout or "null")
            return look.outcome and condition(look.outcome)

        sandbox.wait_until(is_met)
        return look.outcome

    return look
