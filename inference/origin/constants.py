"""Every number that the origin test's p-values, verdicts and actions depend on. docs/method.md says where each enters.

Not here are the candidates among which a fit chooses by likelihood, and the rules that read a lab's file, such as
which values are implausible. Nor are sizes that only trade time for precision, which start with an underscore.
"""

# Sites and folds

# Trees this close share their soil, so they are held out together. A forest of several sites can vouch for itself.
SITE_KM = 2
# A block is wide enough that its middle lies as far from other samples as ground in a gap of the reference does.
BLOCK_SHARE_OF_SPAN = 1 / 7
# A slab is the outermost share of the sites on one side. Less would give too few samples to rank among.
SLAB_SHARE = 0.3
# Each fold of sites or blocks keeps four fifths of the reference, so it errs only a little more than the whole.
FOLDS = 5
# Fewer sites show neither a pattern nor a rate.
MIN_SITES = 8

# Evidence

# This many cells stand for the whole map. Twice as many change no error rate, and double the time of a test.
ANCHORS = 512
# The prior of ground far from every sample, relative to that of sampled ground. Anything fits a little there.
FAR_PRIOR = 0.1
# The prior that wood grew on none of the mapped ground.
OFF_MAP_PRIOR = 0.1
# Wood from off the map, and a gross error, follow a t with the heaviest tails that still have a variance.
WIDE_DOF = 3

# Ranks

# Sampled ground extends this many usual gaps from a sample. That takes in nine in ten of the held-out sites.
NEAR_GAPS = 2
# Outside the reference, new ground can be stranger than all four sides tried, so p-values are multiplied by this.
OUTSIDE_CAUTION = 2
# This many sites place a 5% tail. With fewer, held-out samples of other positions or with drawn values join in.
ENOUGH_SITES = 40
# However far off they lay, this many held-out sites and samples are ranked among. Fewer could not reach 5%.
FEWEST_RANKED = 10, 60
# A site counts as at most this many independent samples. One odd stand moves a small reference's rate by points.
MOST_PER_SITE = 2.5
# The lowest scores, by this share, set how fast a p-value falls beyond all of them.
TAIL_SHARE = 0.1
# Up to this share of the held-out rows may be left out for their blanks, or this share of a row's values be drawn.
MOST_FILLED = 0.25
# Sets of analytes with scattered blanks share this many calibrations, by the information that they keep.
GRADES = 5
# A set that lacks more than this share of the analytes is no accident, and gets its own calibration.
MOST_BLANK = 2 / 3

# Doubt

# Place must explain this share of an analyte's variance, and this many over the number of sites, which luck can reach.
LEAST_EXPLAINED, EXPLAINED_BY_LUCK = 0.05, 3
# A p-value above this and alpha adds next to nothing to any rejection, so no more work is spent on it.
COUNTS_AGAINST = 0.25
# The prior odds of a gross error. At 0.01, more honest samples with one are rejected and hardly more frauds are caught.
GROSS_CHANCE = 0.04
# Two swapped columns spoil this many values. A sample with more wrong values cannot be trusted at all.
MOST_SET_ASIDE = 2
# A stated uncertainty, over the scatter of trees. Below the first it adds under 7% to the variance, and is ignored.
# Above the second, the value says less than half of what it should, and above the third less than a fifth.
NEGLIGIBLE_UNCERTAINTY, WIDE_UNCERTAINTY, USELESS_UNCERTAINTY = 0.25, 1, 2
# A sample is flagged when its limits and uncertain values hold this share of the information on place.
THINNED = 0.25

# Shipments and suppliers

# The reference cannot give larger groups of close neighbours, so more samples than this are dealt into several lots.
MOST_IN_A_LOT = 8
# Even trees that stand far apart share the errors of one map and one lab.
LEAST_CORRELATION = 0.1
# The lab's error of the day, over the scatter of trees. In the Kola survey, repeats differ by 0.1 to 0.5 of it.
DAY_ERROR = 0.25
# The prior that a false lot has one false sample, and did not all grow elsewhere. A stray shows more plainly.
ONE_STRAY = 0.1
# A claim's width is measured at this p-value, about where each sample stands in a lot that narrowly fails.
WIDTH_LEVEL = 0.1
# Claims that come this close may be of one stand. A wider claim is worth narrowing to its plots.
STAND_KM = 50
# Among hundreds of honest shipments one is a freak. So in a supplier's test none counts alone as less than this.
LEAST_ALONE = 1e-3

# Verdicts and actions

# A named region may be rejected when this share of it is within reach, since coasts and borders are generalised.
REGION_COVER = 0.95
# More likely than not: for a pass to show little, for wood to look watched or off the map, for a test to be half blind.
PROBABLY = 0.5
# Wood that is this probably from a watched origin is inspected, even if only one of a shipment's samples is such.
SURELY = 0.9
