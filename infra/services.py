"""SeaweedFS, PostgreSQL and a Dask cluster as local processes that listen on loopback only."""

import json
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import psycopg
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

HOST = "127.0.0.1"
START_SECONDS = 120
_POSTGRES_STOP_SECONDS = 10
# SeaweedFS also listens this far above each of its ports.
_GRPC = 10_000
_handed_out: set[int] = set()
# Dask has malloc return freed memory at once, so each large array would be faulted in anew.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "268435456", "MALLOC_MMAP_THRESHOLD_": "33554432"}


class ServiceError(Exception):
    """A service did not start, or stopped."""


def is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((HOST, port))
        return True
    return False


def free_port() -> int:
    """Below the range of outgoing connections, so that it is still free when its service restarts."""
    for port in random.SystemRandom().sample(range(12_000, 22_000), 100):
        if port not in _handed_out and is_free(port) and is_free(port + _GRPC):
            _handed_out.add(port)
            return port
    raise ServiceError("No free port was found on loopback.")


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Process:
    """A program and its children, with their output in a log."""

    def __init__(self, arguments: list[Any], log: Path, environment: Mapping[str, str], **options: Any) -> None:
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                list(map(str, arguments)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=os.environ | dict(environment),
                start_new_session=True,
                **options,
            )

    def check(self) -> None:
        if self.process.poll() is not None:
            raise ServiceError(f"{self.log.stem} stopped. {self.log} ends:\n{self.log.read_text()[-2000:]}")

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise ServiceError(f"{self.log.stem} was not ready in {START_SECONDS} s. See {self.log}.")
            time.sleep(0.1)

    def stop(self, grace_seconds: float = 0) -> None:
        if self.process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                os.killpg(self.process.pid, signal.SIGTERM if grace_seconds else signal.SIGKILL)
                self.process.wait(grace_seconds)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def python(module: str, *arguments: Any, log: Path, environment: Mapping[str, str]) -> Process:
    return Process([sys.executable, "-m", module, *arguments], log, environment)


class Store(ExitStack):
    """An S3 store with one bucket. Its data and its random key stay in `folder` from one start to the next."""

    def __init__(self, folder: Path, port: int | None = None, bucket: str = "timbercube") -> None:
        super().__init__()
        self.folder, self.port, self.bucket = folder.resolve(), port or free_port(), bucket
        self._ports = {name: free_port() for name in ("master", "volume", "filer")} | {"s3": self.port}
        (self.folder / "data").mkdir(parents=True, exist_ok=True)
        self._identity = self.folder / "s3.json"
        if not self._identity.exists():
            key = {"accessKey": secrets.token_hex(10), "secretKey": secrets.token_hex(20)}
            user = {"name": "timbercube", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
            write_private(self._identity, json.dumps({"identities": [user]}))
        key = json.loads(self._identity.read_text())["identities"][0]["credentials"][0]
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": key["accessKey"],
            "AWS_SECRET_ACCESS_KEY": key["secretKey"],
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = Session().create_client(
            "s3",
            region_name="us-east-1",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=key["accessKey"],
            aws_secret_access_key=key["secretKey"],
            config=Config(retries={"total_max_attempts": 1}, read_timeout=30),
        )

    def start(self) -> Self:
        options = {f"{name}.port": port for name, port in self._ports.items()} | {
            "dir": "data",
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
            "s3.iam": "false",
            "s3.config": self._identity,
        }
        arguments = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        # SeaweedFS makes an admin of any AWS key that it inherits, and stalls 15 s if it grows two volumes early.
        environment = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        self.server = Process(arguments, self.folder / "store.log", environment)
        for name, port in self._ports.items():
            self.callback(Path(f"/tmp/seaweedfs-{name}-grpc-{port + _GRPC}.sock").unlink, missing_ok=True)
        self.callback(self.server.stop)
        self.server.wait_until(self._takes_writes)
        return self

    def _takes_writes(self) -> bool:
        with suppress(BotoCoreError, ClientError):
            if self.bucket not in [bucket["Name"] for bucket in self.client.list_buckets()["Buckets"]]:
                self.client.create_bucket(Bucket=self.bucket)
            self.client.put_object(Bucket=self.bucket, Key=".ready", Body=bytes(4096))
            self.client.delete_object(Bucket=self.bucket, Key=".ready")
            return True
        return False


def postgres_programs() -> Path | None:
    """The folder of PostgreSQL's server. Debian keeps it off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres(ExitStack):
    """A PostgreSQL server. Its data and its random password stay in `folder` from one start to the next."""

    def __init__(self, folder: Path, port: int | None = None) -> None:
        super().__init__()
        self.folder, self.port = folder.resolve(), port or free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (password := self.folder / "password").exists():
            write_private(password, secrets.token_hex(20))
        self._server_url = f"postgresql://timbercube:{password.read_text()}@{HOST}:{self.port}"

    def start(self, *options: str) -> Self:
        programs, log = postgres_programs() or Path(), self.folder / "postgres.log"
        account: dict[str, Any] = {}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root. This account must be able to reach the folder.
            account = {"user": "nobody", "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        if not (self.folder / "data").exists():
            settings = ["--username=timbercube", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8"]
            Process(
                [programs / "initdb", "data", *settings, "--no-locale", "--no-sync"], log, {}, **account
            ).process.wait()
        arguments = [programs / "postgres", "-D", "data", "-h", HOST, "-p", self.port, "-k", "", *options]
        self.server = Process(arguments, log, {}, **account)
        self.callback(self.server.stop, _POSTGRES_STOP_SECONDS)
        # This signal asks it not to wait for its clients to leave.
        self.callback(self.server.process.send_signal, signal.SIGINT)
        self.server.wait_until(self._answers)
        return self

    def database(self, name: str) -> str:
        """The URL of a database, which is created if it is new."""
        with self._connect() as connection, suppress(psycopg.errors.DuplicateDatabase):
            connection.execute(psycopg.sql.SQL("CREATE DATABASE {}").format(psycopg.sql.Identifier(name)))
        return f"{self._server_url}/{name}"

    def _connect(self) -> psycopg.Connection:
        return psycopg.connect(f"{self._server_url}/postgres", autocommit=True)

    def _answers(self) -> bool:
        with suppress(psycopg.OperationalError), self._connect():
            return True
        return False


class Cluster(ExitStack):
    """`dask scheduler` and one-thread `dask worker` processes, each in a folder of its own."""

    def __init__(self, folder: Path, environment: Mapping[str, str], port: int | None = None) -> None:
        super().__init__()
        self.folder, self.environment, self.port = folder.resolve(), environment, port or free_port()
        self.address = f"tcp://{HOST}:{self.port}"
        self.workers: list[Process] = []

    def start(self, workers: int) -> Self:
        self.scheduler = self._dask("scheduler", "scheduler", "--port", self.port)
        for _ in range(workers):
            self.add_worker()
        self.scheduler.wait_until(lambda: listens(self.port))
        self.wait_for_workers()
        return self

    def add_worker(self, *options: str) -> Process:
        name = f"worker-{len(self.workers) + 1}"
        arguments = ["--name", name, "--nthreads", 1, "--memory-limit", "4GiB", "--local-directory", ".", *options]
        self.workers.append(self._dask(name, "worker", self.address, *arguments))
        return self.workers[-1]

    def wait_for_workers(self) -> None:
        """Until the scheduler has exactly the workers that still run."""
        from distributed import Client

        def complete() -> bool:
            return len(client.nthreads()) == sum(worker.process.poll() is None for worker in self.workers)

        with Client(self.address, set_as_default=False) as client:
            self.scheduler.wait_until(complete)

    def _dask(self, name: str, *arguments: Any) -> Process:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        # Even without a dashboard, each process serves its health and metrics, by default on every interface.
        loopback = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
        process = python(
            "dask",
            *arguments,
            *loopback,
            log=self.folder / name / f"{name}.log",
            environment={**_KEEP_MEMORY, **self.environment},
        )
        self.callback(process.stop)
        return process


def write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)
