"""The stack of compose.yaml as local processes: `python -m infra.stack`. Ctrl-C stops them all."""

import os
import shutil
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from infra.services import (
    HOST,
    Cluster,
    Postgres,
    Process,
    ServiceError,
    Store,
    is_free,
    listens,
    postgres_programs,
    python,
    write_private,
)
from timbercube.cube.reading import Cube
from timbercube.errors import TimbercubeError
from timbercube.locations import public_url

DEMO = "s3://timbercube/demo"
_STOP_SECONDS = 5


@click.command(context_settings={"show_default": True})
@click.option("--cube", default=f"{DEMO}/cube.zarr", help="The cube to serve, as soon as it is there.")
@click.option("--run", "runs", multiple=True, help="A finished run to serve with it.")
@click.option("--workers", default=2, help="Dask workers, of one thread each.")
@click.option("--state", default=Path(".stack"), type=Path, help="The folder for the data, their keys and the logs.")
@click.option("--s3-port", default=8333)
@click.option("--scheduler-port", default=8786)
@click.option("--port", default=8000, help="The map server's.")
def main(
    cube: str, runs: tuple[str, ...], workers: int, state: Path, s3_port: int, scheduler_port: int, port: int
) -> None:
    """Run an S3 store, PostgreSQL, a Dask cluster and the map server on loopback."""
    if not shutil.which("weed"):
        raise click.ClickException("SeaweedFS's `weed` is not on PATH. Install conda-forge's seaweedfs.")
    if not postgres_programs():
        raise click.ClickException("PostgreSQL's `initdb` was not found. Install Debian's postgresql.")
    if taken := [number for number in (s3_port, scheduler_port, port) if not is_free(number)]:
        raise click.ClickException(f"Port {taken[0]} is in use. Stop what uses it, or choose another; see --help.")
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            store = stack.enter_context(Store(state, s3_port)).start()
            stack.callback(store.server.stop, _STOP_SECONDS)
            os.environ.update(store.environment)
            postgres = stack.enter_context(Postgres(state / "postgres")).start()
            cluster = stack.enter_context(Cluster(state, store.environment, scheduler_port)).start(workers)
            write_private(state / "env", "".join(f"export {n}={value}\n" for n, value in store.environment.items()))
            click.echo(f"In another shell, run `. {state / 'env'}`. Then use s3://{store.bucket}/ and")
            click.echo(f"`--scheduler {cluster.address}`. To try it: timbercube demo {DEMO}")
            services = [store.server, postgres.server, cluster.scheduler, *cluster.workers]
            _wait_for(cube, services)
            served = [public_url(cube), *(f"--run={public_url(run)}" for run in runs), "--port", port]
            served += ["--store", f"s3://{store.bucket}/store"]
            database = {"TIMBERCUBE_DATABASE": postgres.database("timbercube")}
            server = python("timbercube", "serve", *served, log=state / "server.log", environment=database)
            stack.callback(server.stop, _STOP_SECONDS)
            server.wait_until(lambda: listens(port))
            click.echo(f"The map page is at http://{HOST}:{port}/")
            while True:
                _watch([*services, server])
    except ServiceError as error:
        raise click.ClickException(str(error)) from None


def _wait_for(cube: str, services: list[Process]) -> None:
    said = set()
    while True:
        try:
            Cube(cube)
            return
        except TimbercubeError as error:
            if str(error) not in said:
                click.echo(f"The map server waits for its cube: {error}")
                said.add(str(error))
        _watch(services)


def _watch(services: list[Process]) -> None:
    time.sleep(1)
    for service in services:
        service.check()


if __name__ == "__main__":
    main()
