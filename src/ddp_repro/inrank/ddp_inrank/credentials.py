"""Finds the secrets in variables, commands and text, by the names that they are given under."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Iterable, Iterator, NamedTuple

SHORTEST = 6  # anything shorter is a switch or a count, and would blot out ordinary text
_DEEPEST_NESTING = 4

# Patterns stay text until they are needed: every process of a job imports this file.
_ALWAYS_SECRET = (
    r"secret|passw|passphrase|credential|cookie|webhook|(api|access|private)_?key"
    r"|(^|_)(authorization|bearer|jwt|dsn)($|_)|._pwd$"
)
_SOMETIMES_SECRET = r"(token|(^|_)(keys?|pass|pw|auth|pat|private))(_?\d+)?$"
_SECRET_IN_A_VARIABLE = r"token(?!i[sz])|(^|_)(keys?|pass|auth|pat|private)($|_)"
_ONLY_ABOUT_A_SECRET = r"_(file|path|dir|folder|sock|name|type|mode|method|len|length|size|count|ip)$"
_OF_A_MODEL_OR_ITS_DATA = (
    r"(^|_)(max|min|num|n|total|per|pad|eos|bos|eod|unk|sep|cls|mask|special|start|end|stop|placeholder"
    r"|image|text|label|input|output|target|metric|monitor|loss|sort|group|cache|primary|forward|backward)"
    r"_(new_)?(tokens?|keys?|pass)(_|$)|tokens_per_"
)
_OF_AN_ACCOUNT = r"token|(^|_)(auth|db|user|admin|license|app|client|wandb|comet|openai|hf|hub|aws|s3)_"
_NO_SECRET_VALUE = r"\$[{(].*|\$[A-Z_]+|<[^<>]*>|\*+|--[a-z].*|\S+\.(py|sh|ya?ml|json)"

_SHELL_PART = r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)\""""
_SHELL_WORD = rf"""(?:[^\s'"\\;&|()]|{_SHELL_PART})+"""
_IN_TEXT = (
    # As in a dict, a call or a list of arguments.
    r"""(?<![\w.-])(?P<name>[\w.-]{2,80})(?:['"]]?)? ?[:=] ?(['"])(?P<value>[^\s'"]+)\2""",
    r"""(['"])(?P<name>--[\w.-]+)\1, ?(['"])(?P<value>[^\n'"]+)\3""",
    # As in a command. Prose also has words after an option, and code has api_key=name.
    r"""(?<![\w.-])(?P<name>--[\w.-]+|[A-Z][A-Z\d_]+)=(?P<value>[^\s'",;&()\[\]]+)(?![^\s'",;&)\]])""",
    r"""(?<![\w.-])(?P<name>--[\w.-]+(?= )|[\w.]{2,80}(?==))[ =](?P<value>[\w+/-]*\d[\w+/=-]*)(?![\w.(\[])""",
    r"""(?P<name>Authorization)['"]?: ['"]?(?:Bearer|Basic|[Tt]oken) (?P<value>[\w.+/=~-]+)""",
)
_IN_URL = r"://[^/\s:@]*:([^/\s'\"]+)@|(?:(?<=http)|(?<=https))://([^/\s:@]+):?@"


class Secret(NamedTuple):
    name: str
    value: str


def in_variables(variables: Iterable[tuple[str, str | None]]) -> Iterator[Secret]:
    for name, value in variables:
        if value:
            yield from _in_value(name, value, 0)


def in_command(words: Iterable[str], depth: int = 0) -> Iterator[Secret]:
    if depth > _DEEPEST_NESTING:
        return
    previous = ""
    for word in words:
        assignment = re.fullmatch(r"\+*([\w.@/-]+)=(.*)", word, re.DOTALL)
        if re.fullmatch("-[a-z]*c", previous):  # a script, which may begin with an assignment
            yield from _in_value("", word, depth)
        else:
            yield from _in_value(previous if re.fullmatch(r"-[\w.-]+", previous) else "", word, depth)
            if assignment:
                yield from _in_value(assignment[1], assignment[2], depth + 1)
        previous = word


def in_text(text: str) -> Iterator[Secret]:
    """Those that a text itself gives away, as a quoted command or a printed dict does."""
    yield from _in_urls("password", text)
    if re.search("secret|pass|token|key|auth|credential", text.lower()):
        for pattern in _IN_TEXT:
            for found in re.finditer(pattern, text):
                # A text is full of keys and tokens that are a model's.
                is_plain = re.fullmatch(r"(.*\.)?(keys?|token)", found["name"])
                if _is_secret(found["name"], found["value"]) and not (is_plain and len(found["value"]) < 16):
                    yield Secret(found["name"], found["value"])


def _in_value(name: str, value: str, depth: int) -> Iterator[Secret]:
    if len(value) < SHORTEST:
        return
    if name and _is_secret(name, value):
        for part in (value, value.strip("'\" "), *value.splitlines()):
            if len(part) >= SHORTEST:
                yield Secret(name, part)
    yield from _in_urls(name or "password", value)
    if re.search(r"\s|[,;&?].*=|['\"]", value):
        yield from in_text(value)
        words = _shell_words(value)
        if words != [value]:
            yield from in_command(words, depth + 1)
    elif "=" in value and name:  # as in --env=NAME=VALUE
        yield from in_command([value], depth + 1)


def _in_urls(name: str, text: str) -> Iterator[Secret]:
    if "://" in text:
        for password in map("".join, re.findall(_IN_URL, text)):
            if _could_be_secret(password) and not password.startswith("{"):
                yield Secret(name, password)


def _shell_words(script: str) -> list[str]:
    return [
        re.sub(_SHELL_PART, lambda part: "".join(part.groups("")), word[0])
        for word in re.finditer(_SHELL_WORD, script)
    ]


def _could_be_secret(value: str) -> bool:
    return len(value) >= SHORTEST and not re.fullmatch(_NO_SECRET_VALUE, value)


def _is_secret(name: str, value: str) -> bool:
    words = _snake_case(name)
    if not re.search(f"{_ALWAYS_SECRET}|{_SOMETIMES_SECRET}|{_SECRET_IN_A_VARIABLE}", words):
        return False
    if not _could_be_secret(value) or re.search(_ONLY_ABOUT_A_SECRET, words):
        return False
    if re.search(_ALWAYS_SECRET, words):
        return True
    if re.search(_OF_A_MODEL_OR_ITS_DATA, words):
        return False
    if name.isupper():
        return True
    # --key val_loss names a thing, and --key 3f9a1c77 is one.
    is_a_name = re.fullmatch(r"[a-z_/.-]+\d?", value) and not re.search(_OF_AN_ACCOUNT, words)
    return bool(re.search(_SOMETIMES_SECRET, words)) and not is_a_name


@lru_cache(maxsize=1024)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).strip("_").lower()
