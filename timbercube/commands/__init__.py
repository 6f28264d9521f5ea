"""The command line. Each command imports its job only when it runs, so that `--help` is instant."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from timbercube import __version__
from timbercube.commands import (
    build,
    compare,
    demo,
    evaluation,
    export,
    locate,
    plan,
    plots,
    report,
    screen,
    serve,
    wood,
)
from timbercube.errors import TimbercubeError


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, click would take `lab[1].csv` for a pattern, and read `lab1.csv` in its place.
        return super().main(*args, **options, windows_expand_args=False)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TimbercubeError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Test where timber came from and what wood it is. Any path may be a URL such as s3://bucket/key."""
    # Importing the libraries makes many objects and no garbage, and looking for some would take a tenth of a small run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Not every terminal or redirect can encode δ and ‰.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


for _module in (demo, build, screen, locate, compare, plan, report, plots, serve, export, evaluation, wood):
    for _command in _module.COMMANDS:
        main.add_command(_command)
