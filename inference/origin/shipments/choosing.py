"""Which shipments are worth a lab test, from their paperwork alone."""

from dataclasses import dataclass

import numpy as np

# This share of the budget is drawn at random, so that no supplier is ever safe and clean records get checked.
RANDOM_SHARE = 0.2
# What is assumed before any test: a tenth of suppliers lie as a habit, on half of their shipments, and the others on
# one in fifty. Only the order that these give matters.
HABITUAL_LIARS, HABITUAL_LIES, OCCASIONAL_LIES = 0.1, 0.5, 0.02
# A finding on a shipment's paperwork multiplies the odds of a lie, which puts a new supplier's at about a half.
SUSPECT_ODDS = 14
# About this share of lies is rejected when tested.
USUALLY_CAUGHT = 0.75
# Volume counts by its square root, and by at most this factor either way, so that splitting a load does not hide it.
MOST_VOLUME_WEIGHT = 3


@dataclass(frozen=True)
class Choice:
    """`order` lists the shipments, the chosen ones first. `ranked` and `drawn` mark the two kinds of chosen ones."""

    score: np.ndarray
    order: np.ndarray
    ranked: np.ndarray
    drawn: np.ndarray


def chance_of_a_lie(tested: np.ndarray, rejected: np.ndarray, is_suspect: np.ndarray, alpha: float) -> np.ndarray:
    """For a supplier's next shipment, by Bayes's rule from how many of its earlier ones were tested and rejected.

    `is_suspect` marks a shipment whose own paperwork suggests that its wood grew elsewhere.
    """
    liar, honest = (lies * USUALLY_CAUGHT + (1 - lies) * alpha for lies in (HABITUAL_LIES, OCCASIONAL_LIES))
    log_odds = np.log(HABITUAL_LIARS / (1 - HABITUAL_LIARS)) + rejected * np.log(liar / honest)
    log_odds += (tested - rejected) * np.log((1 - liar) / (1 - honest))
    habitual = np.exp(-np.logaddexp(0, -log_odds))
    chance = habitual * HABITUAL_LIES + (1 - habitual) * OCCASIONAL_LIES
    weight = np.where(is_suspect, SUSPECT_ODDS, 1)
    return chance * weight / (chance * weight + 1 - chance)


def volume_weight(volume: np.ndarray) -> np.ndarray:
    """1 for a shipment of the usual or of unknown volume."""
    known = volume > 0
    relative = np.where(known, volume, np.nan) / (np.median(volume[known]) if known.any() else 1)
    return np.clip(np.sqrt(np.nan_to_num(relative, nan=1)), 1 / MOST_VOLUME_WEIGHT, MOST_VOLUME_WEIGHT)


def choose(worth: np.ndarray, supplier: np.ndarray, is_open: np.ndarray, budget: int, seed: int) -> Choice:
    """Choose up to `budget` shipments. Only those that are `is_open`, and so could still be rejected, are chosen.

    A supplier's second test teaches less than its first, so its nth shipment's `worth` is divided by the root of n.
    """
    rng = np.random.default_rng(seed)
    tie_break = rng.random(len(worth))
    by_supplier = np.lexsort([tie_break, -worth, supplier])
    score = np.empty(len(worth))
    nth = np.arange(len(worth)) - np.searchsorted(supplier[by_supplier], supplier[by_supplier]) + 1
    score[by_supplier] = worth[by_supplier] / np.sqrt(nth)
    order = np.lexsort([tie_break, -score, ~is_open])

    ranked, drawn = np.zeros((2, len(worth)), bool)
    budget = min(budget, int(is_open.sum()))
    ranked[order[: budget - round(RANDOM_SHARE * budget)]] = True
    drawn[rng.choice(np.flatnonzero(is_open & ~ranked), budget - ranked.sum(), replace=False)] = True
    return Choice(score, order[np.argsort(~(ranked | drawn)[order], kind="stable")], ranked, drawn)
