"""The library that the suite's fixtures change."""

from contextvars import ContextVar
from dataclasses import dataclass, field

import torch

STRICT = False
LIMITS = {"batch": {"size": 1}}
HOOKS = []
PROBLEMS = []
SCALE = torch.ones(1)
MODEL = torch.nn.Linear(1, 1)
MODE = ContextVar("mode", default="lax")
_level = 0


@dataclass
class Options:
    debug: bool = False
    tags: set = field(default_factory=set)


options = Options()


class Till:
    rate = 1

    @staticmethod
    def fee():
        return 0


class OddWarning(UserWarning):
    pass


class OddError(KeyError):
    def __init__(self, key, hint):
        super().__init__(key)


def set_level(level):
    global _level
    _level = level


def level():
    return _level
