"""Each program runs alone and under `watch`, and must do the same."""

import shutil
import subprocess
import sys

import pytest

PROGRAMS = {
    "looks at itself": """
        import faulthandler, os, sys
        print(os.listdir("/proc/self/fd"), len(os.listdir("/proc/self/task")), faulthandler.is_enabled())
        print(sys.excepthook is sys.__excepthook__, sys.path, sys.stdin.read(), sys.gettrace(), os.umask(0))
        import ctypes, signal
        print(faulthandler.is_enabled(), signal.pthread_sigmask(0, []), signal.getsignal(signal.SIGPIPE))
        print(ctypes.CDLL(None).unshare(0x10000))  # CLONE_THREAD fails beside another thread
    """,
    "passes functions around": """
        import copy, multiprocessing, os, pickle, signal, subprocess, sys
        for function in (os.kill, os._exit, os.execv, sys.exit, subprocess.Popen.__init__):
            print(pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function)
            print(function.__doc__)
        class Holder:
            kill = os.kill
        print(Holder().kill(os.getpid(), 0), os.kill, os.kill.__name__)
        if __name__ == "__main__":
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.apply(os.kill, [os.getpid(), 0]))
    """,
    "forks": """
        import os, sys
        if os.fork() == 0:
            sys.exit(5)
        print(os.wait()[1])
        os.execv("/bin/sh", ["sh", "-c", "ls /proc/self/fd; exit 3"])
    """,
    "handles signals": """
        import os, signal
        def handler(number, frame): print(number, frame is not None)
        print(signal.signal(signal.SIGTERM, handler), signal.getsignal(signal.SIGTERM) is handler)
        os.kill(os.getpid(), signal.SIGTERM)
        print(signal.signal(signal.SIGTERM, signal.SIG_DFL) is handler, flush=True)
        os.kill(os.getpid(), signal.SIGTERM)
    """,
    "has modules of its own": """
        for name in ("json", "signal", "enum", "typing"):
            with open(name + ".py", "w") as file:
                file.write("mine = True")
            __import__("sys").path_importer_cache.clear()
            print(name, hasattr(__import__(name), "mine"))
    """,
    "crashes with reused descriptors": """
        import ctypes, os, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.closerange(3, 65536)
        files = [open(f"data{number}", "w") for number in range(20)]
        ctypes.string_at(0)
    """,
    "fails inside observed calls": """
        import multiprocessing, os, signal, subprocess, sys, traceback
        calls = [(os.kill, os.getpid(), 999), (os.kill,), (signal.signal, 9, print), (subprocess.run, "/no")]
        for function, *arguments in calls:
            try:
                function(*arguments)
            except Exception as error:
                print(traceback.format_exc() if sys.version_info >= (3, 11) else repr(error))
        if sys.version_info >= (3, 11):
            child = multiprocessing.get_context("fork").Process(target=divmod, args=[1, 0])
            child.start()
            child.join()
        raise KeyError("label")
    """,
    "makes garbage among threads": """
        import threading, time
        def nap(): time.sleep(0.01)
        def idle():
            while True: nap()
        for _ in range(64): threading.Thread(target=idle, daemon=True).start()
        class Client:
            def __init__(self): self.local, self.me = threading.local(), self
        end = time.monotonic() + 2.5
        while time.monotonic() < end: Client(); time.sleep(0.001)
    """,
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_does_the_same_under_watch(script, tmp_path, python, program):
    def run(*prefix):
        job = script(PROGRAMS[program], name="work/job.py")
        command = [*prefix, python, "-B", "-W", "always::DeprecationWarning", job]
        result = subprocess.run(
            command, cwd=job.parent, input="typed", capture_output=True, text=True, timeout=60
        )
        files = {path.name: path.read_text() for path in job.parent.iterdir()}
        shutil.rmtree(job.parent)
        return result.returncode, result.stdout, result.stderr, files

    assert run(sys.executable, "-m", "ddp_repro", "watch", "--dir", tmp_path / "shared", "--") == run()
    assert list((tmp_path / "shared").iterdir())
