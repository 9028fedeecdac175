"""The uploads that must never be installed (Lightning issue 21691)."""

from packaging.utils import canonicalize_name
from packaging.version import Version

_NAMES = ("lightning", "pytorch-lightning")
_RELEASES = ("2.6.2", "2.6.3")
CONSTRAINTS = [f"{name}!={release}.*" for name in _NAMES for release in _RELEASES]


def is_malicious(name: str, version: str) -> bool:
    return canonicalize_name(name) in _NAMES and ".".join(map(str, Version(version).release[:3])) in _RELEASES
