"""What the commands print of a finished run, and the exit status that a pipeline reads."""

import json
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from timbercube.runs.result import Run

# 1 is Python's own status for a crash, and 2 is ours for unusable input.
FAILED_ON_VERDICT = 3
_WORST_FIRST = ("rejected", "not_assessed")
_GIVE_PLOTS = "If the claims name plots, give their files with --plots."

json_option = click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(_WORST_FIRST),
    multiple=True,
    help=f"Exit {FAILED_ON_VERDICT} if a shipment has this verdict or a worse one.",
)


def show_run(run: "Run", as_json: bool = False, fail_on: tuple[str, ...] = ()) -> None:
    """Print the summary. Then exit with `FAILED_ON_VERDICT` if a shipment's verdict is in `fail_on`, or is worse."""
    from timbercube.reports.summaries import run_summary

    record, warning = run.record, _nothing_assessed(run)
    if as_json:
        found = {"warning": warning, "job": record.job, "url": run.url, "counts": record.counts}
        given = {"options": record.options, "columns": record.columns, "notes": record.notes}
        click.echo(json.dumps({**found, **given}, indent=1))
    else:
        by = record.options.get("by")
        counts = {f"{by}s": record.counts["samples"]} if by else record.counts
        lines = run_summary(run.url, record.columns, record.notes, counts)
        click.echo("\n".join([warning, *lines] if warning else lines))
    failing = _WORST_FIRST[: max(map(_WORST_FIRST.index, fail_on), default=-1) + 1]
    if any(record.counts["shipments"][verdict] for verdict in failing):
        raise click.exceptions.Exit(FAILED_ON_VERDICT)


def _nothing_assessed(run: "Run") -> str | None:
    """A run with no rejections must not pass for a clean one when it tested nothing."""
    if run.job not in ("screen", "locate"):
        return None
    counts, screened = run.record.counts["samples"], run.job == "screen"
    if sum(counts.values()) > counts["not_assessed" if screened else "not_located"]:
        return None
    if screened and not sum(counts.values()) and "paperwork" in run.record.counts:
        hint = "" if run.record.inputs.get("plots") else f" {_GIVE_PLOTS}"
        return f"There are no samples, so only the paperwork was checked.{hint}"
    sentences = [f"Nothing could be {'assessed' if screened else 'located'}."]
    first = next((part for part in run.public("samples" if screened else "locations") if len(part)), None)
    if first is None:
        return f"{sentences[0]} The table holds no samples."
    sentences.append(f"The first row, {first[0][0]}: {first['reason'][0]}")
    if screened and not run.record.inputs.get("plots"):
        sentences.append(_GIVE_PLOTS)
    return " ".join(sentences)
