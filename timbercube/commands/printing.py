"""What the commands print of a finished run."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from timbercube.runs.result import Run


def show_run(run: "Run") -> None:
    from timbercube.reports.summaries import run_summary

    click.echo("\n".join(run_summary(run.url, run.record.columns, run.record.notes, run.record.counts)))
