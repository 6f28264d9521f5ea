from . import wood as wood
from .cube.reading import Cube as Cube
from .errors import TimbercubeError as TimbercubeError
from .jobs.advise import advise as advise
from .jobs.build import build as build
from .jobs.compare.job import compare as compare
from .jobs.evaluate import evaluate as evaluate
from .jobs.explain import explain as explain
from .jobs.info import validation_statement as validation_statement
from .jobs.locate.job import locate as locate
from .jobs.plan.job import plan as plan
from .jobs.plots import check_plots as check_plots
from .jobs.report import report as report
from .jobs.screen import screen as screen
from .runs.result import Run as Run
from .tiles.export import export as export

__version__: str
