"""The command that weighs two origins against each other."""

from typing import Any

import click

import timbercube
from timbercube.commands import options
from timbercube.commands.printing import json_option, show_run


@click.command()
@click.argument("cube")
@click.argument("samples")
@click.argument("a")
@click.argument("b")
@options.out
@options.finding_origins
@json_option
def compare(as_json: bool, **given: Any) -> None:
    """Weigh origin A against origin B, such as Finland against RU,BY."""
    show_run(timbercube.compare(**given), as_json)


COMMANDS: list[click.Command] = [compare]
