"""The command that starts the server."""

from typing import Any

import click


@click.command()
@click.argument("cube")
@click.option("--run", "runs", multiple=True, metavar="RUN", help="A screen or locate run on this cube.")
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="0 picks a free port.")
@click.option("--token", envvar="TIMBERCUBE_TOKEN", show_envvar=True, help="A secret that requests must carry.")
@click.option("--open", "open_browser", is_flag=True, help="Open the map page in a browser.")
def serve(**given: Any) -> None:
    """Serve the map page, map tiles and the screening API."""
    from timbercube.tiles import server

    server.serve(**given)


COMMANDS: list[click.Command] = [serve]
