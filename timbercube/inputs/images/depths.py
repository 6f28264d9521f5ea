"""Bring pixels of more than 8 bits down to 8. A file seldom says how many of its bits the camera used."""

import numpy as np

# White in files of fractions, and of 8, 10, 12, 14 and 16 bits.
WHITES = (1, 255, 1023, 4095, 16383, 65535)
# A few hot pixels say nothing of the range.
BRIGHTEST_SHARE = 0.999
SAMPLED_PIXELS = 1_000_000
# Just past one range's white, the next is reached by this power of the excess: from 26% past it, in full.
RAMP = 6


def eight_bit(bands: np.ndarray, stated_white: float | None = None) -> np.ndarray:
    """Grey or colour `bands` of (band, y, x) as bytes, all on one scale."""
    white = stated_white or likely_white(bands)
    scaled = (np.nan_to_num(band.astype(np.float32), posinf=0) * (255 / white) for band in bands)
    return np.stack([band.round().clip(0, 255).astype(np.uint8) for band in scaled])


def likely_white(bands: np.ndarray) -> float:
    """The white of the smallest usual range that holds the picture.

    It rises smoothly from one range to the next, so that two like pictures never come out far apart in brightness.
    """
    step = int(np.sqrt(bands[0].size / SAMPLED_PIXELS)) + 1
    top = float(np.quantile(np.nan_to_num(bands[:, ::step, ::step], posinf=0), BRIGHTEST_SHARE))
    if top <= WHITES[0]:
        return WHITES[0]
    passed = max(white for white in WHITES if white < top)
    holding = min((white for white in WHITES if white >= top), default=top)
    # The last term bridges the wide gap between fractions and 8 bits.
    return min(holding, passed * (top / passed) ** RAMP, 4 * top)
