import fit
import pytest

each_round = pytest.mark.parametrize("round", range(41))


@each_round
def test_script(ddp, round):
    assert ddp.run(fit.__file__, ranks=2).status == "passed"


@each_round
def test_function(ddp, round):
    assert ddp.run(fit.fit, ranks=2).status == "passed"


@each_round
@pytest.mark.on_ranks(2)
def test_marked(round):
    fit.fit()


@each_round
def test_own_launcher(ddp, round):
    assert ddp.run(fit.__file__).status == "passed"


@pytest.mark.parametrize("steps", [4, 4, 5] * 10)
@pytest.mark.on_ranks(2)
def test_third_fails(steps):
    fit.fit(steps_expected=steps)
