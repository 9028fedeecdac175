import json

import pytest

DEADLOCKS = """
    import asyncio, json, os, sys, threading, time, traceback
    lock = threading.Lock()
    lock.acquire()

    def numbers():
        yield [
            lock.acquire(
            ) for _ in "x"
        ]

    class Größe:
        def __init__(self):
            exec("\\n" * 300 + "list(numbers())")

    async def 待つ():
        Größe()

    def tell():
        time.sleep(0.1)
        stacks = [traceback.extract_stack(frame) for frame in sys._current_frames().values()]
        print(json.dumps([[[f.filename, f.lineno, f.name] for f in stack] for stack in stacks]))

    threading.Thread(target=lambda: 待つ().send(None)).start()
    threading.Thread(target=tell).start()
    try:
        {}[RAISED]
    finally:
        Größe()
"""


def as_lists(stack):
    return [[frame.file, frame.line, frame.function] for frame in stack]


@pytest.mark.parametrize("key", ["'label'", "'é→😀'", "-7"])
def test_stacks_read_from_outside_are_pythons_own(ddp, script, python, key):
    outcome = ddp.run(script(DEADLOCKS.replace("RAISED", key)), python=python, warm=False, timeout=60)
    (rank,) = outcome.ranks
    own = json.loads(rank.output)
    assert [as_lists(stack) in own for stack in (rank.stack, *rank.other_threads)] == [True, True]
    assert (outcome.status, outcome.cause.type, outcome.cause.message) == ("hung", "KeyError", key)
    assert outcome.cause.stack[-1].source == f"{{}}[{key}]"


def test_a_working_process_is_read_too(ddp, script, python):
    job = script("def spin():\n    while True: sum(range(10**6))\nspin()")
    outcome = ddp.run(job, python=python, warm=False, timeout=2)
    assert (outcome.status, [frame.function for frame in outcome.ranks[0].stack]) == (
        "timed_out",
        ["<module>", "spin"],
    )


def test_a_crash_shows_its_python_frames_alone(ddp, script, python):
    job = script("import ctypes\ndef read():\n    ctypes.string_at(0)\nread()")
    cause = ddp.run(job, python=python, warm=False).cause
    assert (cause.type, [frame.function for frame in cause.stack]) == (
        "SIGSEGV",
        ["<module>", "read", "string_at"],
    )
