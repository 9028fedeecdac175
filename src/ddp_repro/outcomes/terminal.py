"""Makes a job's text safe to show: a terminal takes some characters for commands."""

import re

# A string that is never closed loses only its opening, so that it cannot swallow a report.
_STRING = r"(?:\x1b[]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x80-\x9f\n]{0,4096}(?:\x07|\x1b\\|\x9c)"
_SEQUENCE = r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[()][0-~]"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]"
_DIRECTION = r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
_RAW_BYTE = r"[\ud800-\udfff]"  # of a name that is not UTF-8; it may be written out as a C1 control
_CONTROL_CODES = re.compile("|".join([_STRING, _SEQUENCE, _CONTROL, _DIRECTION, _RAW_BYTE]))


def without_control_codes(text: str) -> str:
    """Only newlines and tabs stay."""
    return _CONTROL_CODES.sub("", text)
