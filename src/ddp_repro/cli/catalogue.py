import click

from .options import json_option, print_json


@click.command("list")
@json_option
def list_bugs(as_json: bool) -> None:
    """List the known bugs."""
    from ..catalogue.index import bug_ids, find_bug

    bugs = [
        {"id": bug.id, "title": bug.record.title, "url": bug.record.url, "cases": bug.case_names}
        for bug in map(find_bug, bug_ids())
    ]
    if as_json:
        print_json({"bugs": bugs})
    else:
        click.echo("\n".join(f"{bug['id']:<24}{bug['title']}" for bug in bugs))
