"""The summary and the exit status that a pipeline reads."""

import json
from dataclasses import replace

import click
import pytest

import timbercube
from timbercube.commands.printing import show_run


def test_the_json_summary_counts_the_tables_verdicts(screened, study, cube, cli):
    given = [cube.url, study.folder / "samples.csv", "--plots", study.folder / "plots.geojson", "--watch", "RU,BY"]
    summary = json.loads(cli("screen", *given, "--out", screened.url, "--json", "--fail-on", "rejected", status=3))
    counted = {verdict: count for verdict, count in summary["counts"]["shipments"].items() if count}
    assert counted == screened.shipments.verdict.value_counts().to_dict()
    assert (summary["warning"], summary["url"]) == (None, screened.url)


@pytest.mark.parametrize(
    ("rejected", "not_assessed", "fail_on", "status"),
    [
        (1, 1, (), 0),
        (1, 0, ("rejected",), 3),
        (0, 1, ("rejected",), 0),
        (0, 1, ("not_assessed",), 3),
        (1, 0, ("not_assessed",), 3),
        (0, 0, ("rejected", "not_assessed"), 0),
    ],
)
def test_fail_on_means_this_verdict_or_a_worse_one(rejected, not_assessed, fail_on, status, screened):
    shipments = {"rejected": rejected, "not_assessed": not_assessed, "not_rejected": 5}
    run = timbercube.Run(screened.url)
    run.record = replace(run.record, counts=run.record.counts | {"shipments": shipments})
    command = click.Command("screen", callback=lambda: show_run(run, fail_on=fail_on))
    assert (command.main([], standalone_mode=False) or 0) == status


def test_a_run_without_its_plots_says_so_first(study, cube, capsys):
    show_run(timbercube.screen(cube, study.trees(25, 57, claim="P-1")))
    first = capsys.readouterr().out.splitlines()[0]
    assert first.startswith("Nothing could be assessed.")
    assert "--plots" in first
