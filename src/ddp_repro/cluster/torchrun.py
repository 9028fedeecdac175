"""Reads torchrun's options out of a command, as torchrun would."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from string import Template

_PROGRAMS = ("torchrun", "torch.distributed.run", "torch.distributed.launch")
_WANTED = ("nnodes", "node_rank", "rdzv_backend")
_SWITCHES = ("standalone", "module", "no_python", "run_path", "use_env", "virtual_local_rank")


def torchrun_options(command: Sequence[str], env: Mapping[str, str]) -> dict[str, str] | None:
    """Those that place a node. None if the command does not run torchrun."""
    words = _words(command, env)
    if not any(os.path.basename(word) in _PROGRAMS for word in words):  # reads up to the program
        return None
    options = {name: env[variable] for name in _WANTED if (variable := f"PET_{name.upper()}") in env}
    for word in words:
        if word == "--" or not word.startswith("-"):  # the script: what follows is its own
            break
        flag, has_value, value = word.partition("=")
        name = flag.lstrip("-").replace("-", "_")
        if not flag.startswith("--"):
            if flag in ("-r", "-t") and not has_value:
                next(words, "")
        elif not any(switch.startswith(name) for switch in _SWITCHES):
            value = value if has_value else next(words, "")
            # argparse accepts the start of a name, as in --nnode.
            options.update((wanted, value) for wanted in _WANTED if wanted.startswith(name))
    return options


def _words(command: Sequence[str], env: Mapping[str, str]) -> Iterator[str]:
    """With the script of `sh -c` taken apart."""
    for index, word in enumerate(command):
        if index and re.fullmatch("-[a-z]*c", command[index - 1]):
            try:
                yield from shlex.split(Template(word).safe_substitute(env).replace("\\\n", ""))
            except ValueError:  # no shell script after all
                yield word
        else:
            yield word
