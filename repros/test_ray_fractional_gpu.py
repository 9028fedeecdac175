def test_bug(repro, case):
    repro.check(case)
