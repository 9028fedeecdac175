"""Keeps the environment's secrets out of everything that a run reports."""

import re
from collections.abc import Iterable

_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|COOKIE|WEBHOOK|API_?KEY"
    r"|(^|_)(KEYS?|PASS|AUTH|AUTHORIZATION|PAT|DSN)($|_)|_PWD$",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://(?:[^/\s:@]*:)?([^/\s@]+)@")
_SHORTEST = 6  # anything shorter is a switch or a count, and would blot out ordinary text


class Secrets:
    def __init__(self, variables: Iterable[tuple[str, str | None]]) -> None:
        found = {}
        for name, value in variables:
            whole = [value, *value.splitlines()] if value and _SECRET_NAME.search(name) else []
            for secret in (*whole, *_PASSWORD_IN_URL.findall(value or "")):
                if len(secret) >= _SHORTEST:
                    found[secret] = found[repr(secret)[1:-1]] = name
        self._longest_first = sorted(found.items(), key=lambda item: -len(item[0]))

    def hide(self, text: str) -> str:
        for secret, name in self._longest_first:
            text = text.replace(secret, f"<{name}>")
        return text
