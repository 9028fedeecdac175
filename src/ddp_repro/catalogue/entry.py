"""Makes a new bug from a run of its script: the record, and the two files."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from ..errors import HarnessError, UsageError
from ..outcomes.model import Outcome
from ..outcomes.report import headline
from .record import HEADER, Case, Launch, Ranges, Record
from .symptoms import symptom_of

_TEST = "def test_bug(repro, case):\n    repro.check(case)\n"
_LIKELIEST_AT_FAULT = ("lightning", "pytorch-lightning", "lightning-fabric", "torchmetrics", "torch")


def package_at_fault(named: str | None, imported: Collection[str]) -> str:
    likely = (name for name in _LIKELIEST_AT_FAULT if name in imported)
    package = canonicalize_name(named or next(likely, "torch"))
    if package not in imported:
        raise UsageError(f"the script does not import {package}: name the one at fault with --package")
    return package


def new_record(
    outcome: Outcome, launch: Launch, package: str, needs: Ranges, title: str, url: str | None
) -> Record:
    """It says that every release of the package is affected, until they are measured."""
    if not (symptom := symptom_of(outcome)):
        cure = (
            "Make it assert what should hold, with a message"
            if outcome.status == "passed"
            else "Write its record by hand"
        )
        raise HarnessError(
            f"a known bug hangs or raises one error, and this script {headline(outcome)}. {cure}"
        )
    record = Record(
        title=title,
        url=url,
        needs=needs,
        gpus=outcome.fake_gpus,
        fake_gpus=bool(outcome.fake_gpus),
        case=(Case({package: ""}, symptom, launch=launch),),
    )
    if outcome.status == "hung" and outcome.divergence and outcome.divergence.kind not in record.divergence:
        return msgspec.structs.replace(record, divergence=(outcome.divergence.kind,))
    return record


def new_files(folder: Path, bug_id: str) -> tuple[Path, Path]:
    """The script and the test, neither of which may exist."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", bug_id):
        raise UsageError(f"bad id {bug_id!r}: use small letters, digits and _, as in lost_remainder")
    files = folder / "scripts" / f"{bug_id}.py", folder / f"test_{bug_id}.py"
    for file in (*files, folder / "results" / f"{bug_id}.json"):
        if file.exists():
            raise UsageError(f"{file} exists: choose another id")
    return files


def write_entry(folder: Path, bug_id: str, source: str, record: Record) -> tuple[Path, Path]:
    script, test = new_files(folder, bug_id)
    table = "".join(f"# {line}".rstrip() + "\n" for line in _table_lines(record))
    if header := HEADER.search(source):
        text = f"{source[: header.end(1)]}#\n{table}{source[header.end(1) :]}"
    else:
        text = f"# /// script\n{table}# ///\n{source}"
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(text, encoding="utf-8")
    test.write_text(_TEST)
    return script, test


def _table_lines(record: Record) -> Iterator[str]:
    fields = _given(record)
    yield "[tool.ddp-repro]"
    yield from (f"{key} = {_toml(value)}" for key, value in fields.items() if key != "case")
    for case in record.case:
        yield from ("", "[[tool.ddp-repro.case]]")
        yield from (f"{key} = {_toml(value)}" for key, value in _given(case).items() if key != "symptom")
        yield from (f"symptom.{key} = {_toml(value)}" for key, value in _given(case.symptom).items())


def _given(table: msgspec.Struct) -> dict[str, object]:
    values = ((each, getattr(table, each.name)) for each in msgspec.structs.fields(table))
    return {each.encode_name: value for each, value in values if value and value != each.default}


def _toml(value: object) -> str:
    """On one line, as the records that people write have it."""
    if isinstance(value, msgspec.Struct):
        value = _given(value)
    if isinstance(value, Mapping):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key) for key in map(str, value))
        return "{ " + ", ".join(map("{} = {}".format, keys, map(_toml, value.values()))) + " }"
    return json.dumps(value, ensure_ascii=False)
