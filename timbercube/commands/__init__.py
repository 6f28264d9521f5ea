"""The command line. Each command imports its job only when it runs, so that `--help` is instant."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from functools import partial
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
from timbercube.scratch import scratch_errors, sweep


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, click would take `lab[1].csv` for a pattern, and read `lab1.csv` in its place.
        return super().main(*args, **options, windows_expand_args=False)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with scratch_errors():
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
    # Arrow's own allocator hands memory back and has it cleared again so often that it takes a tenth of a large run.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Not every terminal or redirect can encode δ and ‰.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    sweep()
    # By default `kill` and `docker stop` end Python at once, and would leave customers' files in TMPDIR.
    if threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
        click.get_current_context().call_on_close(partial(signal.signal, signal.SIGTERM, before))


for _module in (demo, build, screen, locate, compare, plan, report, plots, serve, export, evaluation, wood):
    for _command in _module.COMMANDS:
        main.add_command(_command)
