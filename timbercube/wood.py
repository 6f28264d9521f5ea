"""Identify wood from photographs of its end grain."""

from timbercube.jobs.wood.demo import demo
from timbercube.jobs.wood.evaluate import evaluate
from timbercube.jobs.wood.identify import identify
from timbercube.jobs.wood.train import train

__all__ = ["demo", "evaluate", "identify", "train"]
