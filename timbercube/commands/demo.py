"""The command that runs the main job on simulated data."""

import click


@click.command()
@click.argument("folder", metavar="[DIR]", default="demo")
@click.option("--serve", is_flag=True, help="Then open the map page.")
def demo(folder: str, serve: bool) -> None:
    """Build a cube and screen shipments, on simulated data."""
    from timbercube.jobs.demo import demo

    runs = demo(folder, click.echo)
    if serve:
        from timbercube.web.server import serve as start

        start(runs[0].atlas.cube.url, [run.url for run in runs], open_browser=True)


COMMANDS: list[click.Command] = [demo]
