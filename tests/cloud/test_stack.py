"""The stack script from start to stop, and the container files as far as their parsers can tell."""

import json
import os
import re
import subprocess
import sys
import tomllib

import dockerfile
import httpx
import psutil
import pytest

import timbercube
from infra.services import HOST, free_port, listens
from tests.cloud.site import upload, wait_for
from tests.fixtures.outside import ROOT

SECRETS = {"TIMBERCUBE_S3_KEY": "dummy-key", "TIMBERCUBE_S3_SECRET": "dummy-secret", "TIMBERCUBE_TOKEN": "dummy-token"}
SECRETS["TIMBERCUBE_DATABASE_PASSWORD"] = "dummy-password"


def test_the_script_runs_a_whole_stack_and_leaves_nothing_running(
    program, study, screened, postgres_folder, monkeypatch
):
    program("weed")
    state = postgres_folder()
    ports = {name: free_port() for name in ("s3-port", "scheduler-port", "port")}
    options = {**ports, "state": state, "workers": 1, "cube": (cube := "s3://timbercube/cube.zarr")}
    line = [sys.executable, "-m", "infra.stack", *(f"--{name}={value}" for name, value in options.items())]
    with subprocess.Popen(line, cwd=ROOT, stdout=subprocess.PIPE, text=True) as script:
        try:
            said = script.stdout.readline()
            settings = dict(re.findall(r"export (\w+)=(.*)", (state / "env").read_text()))
            assert settings["AWS_ENDPOINT_URL"] == f"http://{HOST}:{ports['s3-port']}"
            for name, value in settings.items():
                monkeypatch.setenv(name, value)
            upload(study.folder / "cube.zarr", cube)
            given = {"plots": study.folder / "plots.geojson", "scheduler": f"tcp://{HOST}:{ports['scheduler-port']}"}
            run = timbercube.screen(cube, study.folder / "samples.csv", "s3://timbercube/run", **given)
            assert run.samples["verdict"].equals(screened.samples["verdict"])
            wait_for(lambda: script.poll() is not None or listens(ports["port"]))
            layers = httpx.get(f"http://{HOST}:{ports['port']}/layers", timeout=120, trust_env=False)
            assert "Betula" in layers.text
            started = psutil.Process(script.pid).children(recursive=True)
            sockets = [each for process in started for each in process.net_connections() if each.status == "LISTEN"]
            assert {each.laddr.ip for each in sockets} == {HOST}
        finally:
            script.terminate()
        said += script.communicate(timeout=120)[0]
    assert script.returncode == 0
    wait_for(lambda: all(has_ended(process) for process in started))
    logs = said + "".join(log.read_text() for log in (*state.glob("*.log"), *state.glob("*/*.log")))
    assert settings["AWS_ACCESS_KEY_ID"] not in logs
    assert settings["AWS_SECRET_ACCESS_KEY"] not in logs
    assert (state / "env").stat().st_mode & 0o077 == 0


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def compose(program):
    """Compose's own reading of the file, which needs no engine."""
    line = [program("docker-compose"), "-f", ROOT / "infra/compose.yaml", "--profile", "client", "config"]
    return lambda secrets: subprocess.run(
        [*line, "--format", "json"], env={"PATH": os.environ["PATH"], **secrets}, capture_output=True, text=True
    )


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing, compose):
    refused = compose({name: value for name, value in SECRETS.items() if name != missing})
    assert refused.returncode
    assert missing in refused.stderr


def test_compose_publishes_only_on_loopback_and_gives_seaweedfs_options_it_knows(compose, program):
    config = json.loads(compose(SECRETS).stdout)
    services = config["services"]
    assert {"store", "scheduler", "worker", "database", "server"} <= services.keys()
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {HOST}
    [identity] = json.loads(config["configs"]["identity"]["content"])["identities"]
    assert identity["credentials"][0]["secretKey"] == services["worker"]["environment"]["AWS_SECRET_ACCESS_KEY"]
    usage = subprocess.run([program("weed"), "server", "-h"], capture_output=True, text=True).stderr
    known = set(re.findall(r"^  (-\S+)", usage, re.MULTILINE))
    assert {option.partition("=")[0] for option in services["store"]["command"][1:]} <= known


def test_the_compose_client_works_in_the_users_folder(compose, tmp_path):
    client = json.loads(compose(SECRETS | {"PWD": str(tmp_path)}).stdout)["services"]["client"]
    [mount] = client["volumes"]
    assert (mount["source"], mount["target"]) == (str(tmp_path), client["working_dir"])


@pytest.mark.parametrize(
    ("chosen", "served"),
    [
        ({}, "s3://timbercube/demo/cube.zarr|--run|s3://timbercube/demo/run|--store"),
        ({"TIMBERCUBE_CUBE": "s3://a/b c"}, "s3://a/b c|--store"),
        ({"TIMBERCUBE_CUBE": "s3://a/b", "TIMBERCUBE_RUN": "s3://a/week 1"}, "s3://a/b|--run|s3://a/week 1|--store"),
    ],
)
def test_the_compose_server_is_given_its_cube_and_run(chosen, served, compose):
    server = json.loads(compose(SECRETS | chosen).stdout)["services"]["server"]
    script = server["command"][-1].replace("$$", "$").replace("exec timbercube", "printf '%s|'")
    said = subprocess.run(["/bin/sh", "-c", script], env=server["environment"], capture_output=True, text=True)
    assert said.stdout.startswith(f"serve|{served}|")


def test_the_dockerfile_parses_takes_cpu_torch_and_drops_root():
    steps = dockerfile.parse_file(str(ROOT / "infra/Dockerfile"))
    assert {step.cmd.lower() for step in steps} <= set(dockerfile.all_cmds())
    assert any("/whl/cpu" in step.original for step in steps)
    last_stage = steps[max(index for index, step in enumerate(steps) if step.cmd == "FROM") :]
    assert [step.value for step in last_stage if step.cmd == "USER"] == [("10001",)]


def test_the_image_is_sent_every_package_folder_and_nothing_else():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == {*folders, "pyproject.toml", "README.md"}
