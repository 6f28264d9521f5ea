"""From a specimen's images to the specimen."""

from dataclasses import dataclass

import numpy as np

from timbercube.inference.wood.classifier import Judged


@dataclass(frozen=True)
class Votes:
    ranking: np.ndarray  # (specimens, up to three classes), best first
    probabilities: np.ndarray  # of those, averaged over the images
    images: np.ndarray
    agreeing: np.ndarray  # images whose top one is the specimen's
    identified: np.ndarray


def top_three(log_probabilities: np.ndarray) -> np.ndarray:
    return np.argsort(-log_probabilities, axis=1, kind="stable")[:, :3]


def vote(judged: Judged, specimens: np.ndarray, count: int, trusted: np.ndarray | bool = True) -> Votes:
    """The top one is the images' majority; the next pool each image's top two. Probability breaks ties.

    A specimen is identified when most of its images are identified as its top one, and none as anything else. Only
    an image whose camera is `trusted` is identified.
    """
    top = top_three(judged.log_probabilities)
    images = np.bincount(specimens, minlength=count)
    firsts, pooled, mean = np.zeros((3, count, judged.log_probabilities.shape[1]), np.float32)
    np.add.at(firsts, (specimens, top[:, 0]), 1)
    np.add.at(pooled, (specimens[:, None], top[:, :2]), 1)
    np.add.at(mean, specimens, np.exp(judged.log_probabilities) / images[specimens, None])
    winner = (firsts + mean / 2).argmax(axis=1)
    pooled[np.arange(count), winner] = np.inf
    ranking = np.lexsort((-mean, -pooled))[:, :3]
    agrees, named = top[:, 0] == winner[specimens], judged.confident & trusted

    def tally(which: np.ndarray) -> np.ndarray:
        return np.bincount(specimens[which], minlength=count)

    identified = (2 * tally(named & agrees) > images) & (tally(named & ~agrees) == 0)
    return Votes(ranking, np.take_along_axis(mean, ranking, axis=1), images, tally(agrees), identified)
