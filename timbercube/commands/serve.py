"""The commands that start the server and keep its list of users."""

from pathlib import Path
from typing import Any

import click

from timbercube.commands import options

_users_file = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
_organisation = click.option("--organisation", required=True, help="Its users share their batches.")


@click.command()
@click.argument("cube")
@click.option("--run", "runs", multiple=True, metavar="RUN", help="A finished run on this cube.")
@click.option("--store", default="timbercube-store", metavar="URL", help="Where batches are kept.")
@click.option(
    "--database",
    envvar="TIMBERCUBE_DATABASE",
    show_envvar=True,
    metavar="URL",
    help="postgresql://… for the register. The default is SQLite in the store's folder.",
)
@click.option("--share-layers", is_flag=True, help="Give every organisation the expected layers, not only the host.")
@options.forest
@options.loss
@click.option("--users", metavar="FILE", help="Named users and their organisations; see `timbercube users`.")
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token or users.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="0 picks a free port.")
@click.option("--token", envvar="TIMBERCUBE_TOKEN", show_envvar=True, help="The operator's secret token.")
@click.option("--open", "open_browser", is_flag=True, help="Open the page in a browser.")
def serve(**given: Any) -> None:
    """Serve the review page, map tiles and the API."""
    from timbercube.web import server

    server.serve(**given)


@click.group()
def users() -> None:
    """Keep the file that `serve --users` reads. A running server follows it at once."""


@users.command()
@_users_file
@click.argument("name")
@_organisation
def add(file: Path, name: str, organisation: str) -> None:
    """Print a new token for a user. It replaces any that they had."""
    from timbercube.web.users import User, add_user

    token, notes = add_user(file, User(name, organisation))
    click.echo(token)
    notes.append(f"Give this token to {name}. {file} keeps only its hash, so it cannot be shown again.")
    click.echo("\n".join(notes), err=True)


@users.command()
@_users_file
@click.argument("name")
@_organisation
def remove(file: Path, name: str, organisation: str) -> None:
    """Remove a user. Their organisation's batches and their decisions stay."""
    from timbercube.web.users import User, remove_user

    remove_user(file, User(name, organisation))
    click.echo(f"Removed {name} of {organisation}.")


COMMANDS: list[click.Command] = [serve, users]
