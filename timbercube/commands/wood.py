"""`timbercube wood`: the commands for photographs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import click

from timbercube.commands import options
from timbercube.training.wood.settings import BACKBONES, RECIPES, WoodSettings

_COLLECTION = [
    click.option("--specimen-folders", is_flag=True, help="The folder that holds an image names its specimen."),
    click.option("--field-mm", type=float, help="Millimetres of wood across each image's shorter side."),
    click.option("--camera", metavar="NAME", help="The camera that took the images, in place of their EXIF."),
    options.overwrite,
]
_TRAINING = [
    click.option("--classes", metavar="TABLE", help="Merge each `taxon` into a `class`."),
    click.option("--recipe", type=click.Choice(list(RECIPES)), default=WoodSettings.recipe),
    click.option("--backbone", type=click.Choice(list(BACKBONES)), help="In place of the recipe's own."),
    click.option("--weights", metavar="PATH", help="Pretrained safetensors, in place of Hugging Face."),
    click.option("--steps", type=int, help="Field recipe: steps of tuning. 0 is quick, and crosses cameras less well."),
    click.option("--head-epochs", default=WoodSettings.head_epochs, help="Published recipe: epochs of the head alone."),
    click.option("--epochs", default=WoodSettings.epochs, help="Published recipe: epochs of the whole network."),
    click.option("--patch-width", default=WoodSettings.patch_width, help="Published recipe: pixels across a patch."),
    click.option("--seed", default=WoodSettings.seed),
]


@click.group()
def wood() -> None:
    """Identify wood from photographs of its end grain."""


@wood.command()
@click.argument("folder", metavar="[DIR]", default="wood-demo")
@options.overwrite
def demo(folder: str, overwrite: bool) -> None:
    """Train, evaluate and identify on simulated end grain."""
    from timbercube.jobs.wood.demo import demo

    made = demo(folder, overwrite=overwrite)
    click.echo("Every image is simulated, and every wood invented.")
    _echo_model(made.model)
    _echo_evaluation(made.evaluation)
    _echo_identification(made.identification)


@wood.command()
@click.argument("images")
@click.option("--out", metavar="MODEL", required=True)
@click.option("--from", "from_model", metavar="MODEL", help="Adapt this model to a new camera or class.")
@partial(options.with_options, options=_TRAINING + _COLLECTION)
def train(**arguments: Any) -> None:
    """Train a model on IMAGES: a sub-folder for each class, or a table of path, label and specimen."""
    from timbercube.jobs.wood.train import train

    model = train(**arguments)
    _echo_notes(model.notes)
    _echo_model(model)


@wood.command()
@click.argument("images")
@click.option("--out", metavar="DIR", required=True)
@click.option("--model", metavar="MODEL", help="Test this model, in place of cross-validation.")
@click.option("--similar", metavar="TABLE", help="A `group` for each `class`, to pre-sort the errors.")
@partial(options.with_options, options=_TRAINING + _COLLECTION)
def evaluate(**arguments: Any) -> None:
    """Cross-validate by specimen on labelled IMAGES, or test a model on them."""
    from timbercube.jobs.wood.evaluate import evaluate

    evaluation = evaluate(**arguments)
    _echo_notes(evaluation.notes)
    _echo_evaluation(evaluation)


@wood.command()
@click.argument("model")
@click.argument("images")
@click.option("--out", metavar="RUN", required=True)
@click.option("--declared", metavar="TABLE", help="Check each `sample_id`'s declared `species` or `genus`.")
@click.option("--alpha", default=0.05, help="Reject a declared wood at or below this p-value.")
@options.scheduler
@partial(options.with_options, options=_COLLECTION)
def identify(**arguments: Any) -> None:
    """Name the wood in IMAGES: a folder, a bucket prefix, or a table of path and specimen."""
    from timbercube.jobs.wood.identify import identify

    identification = identify(**arguments)
    _echo_notes(identification.notes)
    _echo_identification(identification)


def _echo_notes(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(f"Note: {note}", err=True)


def _echo_model(model: Any) -> None:
    about = model.description
    tuning = f"tuned for {about.steps:,} steps" if about.steps else "not tuned"
    tuning = tuning if about.recipe == "field" else "by the published recipe"
    click.echo(f"Model of {len(model.classes)} classes, {tuning}, from {about.images:,} images: {model.url}")


def _echo_evaluation(evaluation: Any) -> None:
    def estimate(share: Mapping[str, float]) -> str:
        return "{value:.1%} ({low:.1%} to {high:.1%})".format_map(share)

    for unit in ("image", "specimen"):
        if (row := evaluation.metrics[f"by_{unit}"])["count"]:
            click.echo(
                f"{row['count']:,} {unit}s: top one {estimate(row['top1'])}, top two {estimate(row['top2'])}; "
                f"{row['identified']['value']:.1%} identified, {row['identified_wrong']['value']:.1%} wrongly"
            )
    if (foreign := evaluation.metrics["never_learned"])["count"]:
        click.echo(f"{foreign['count']:,} images of woods never learned: {estimate(foreign['unsure'])} unsure")
    click.echo(f"Report: {evaluation.url}/report.html")


def _echo_identification(identification: Any) -> None:
    for table, counts in identification.record.details["verdicts"].items():
        click.echo(f"{table.capitalize()}: {', '.join(f'{count:,} {verdict}' for verdict, count in counts.items())}")
    click.echo(f"Report: {identification.url}/report.html")


COMMANDS: list[click.Command] = [wood]
