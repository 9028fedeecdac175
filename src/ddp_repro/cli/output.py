"""All that the commands print. It may quote a job, so none of it can command a terminal."""

import json
from typing import Any

import click

from ..outcomes.terminal import without_control_codes


def print_text(text: str, err: bool = False) -> None:
    click.echo(without_control_codes(text), err=err)


def print_json(fields: dict[str, Any]) -> None:
    """In ASCII, with every control character escaped."""
    import msgspec

    click.echo(json.dumps(msgspec.json.decode(msgspec.json.encode(fields)), indent=2))  # NaN becomes null
