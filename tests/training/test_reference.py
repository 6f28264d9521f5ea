"""What is fitted must not depend on how the reference was written down, or on who measured it."""

import numpy as np
import pandas as pd
import pytest

from timbercube.errors import InputError
from timbercube.inference.origin.lab_values.bridge import Bridge
from timbercube.inference.origin.lab_values.sources import Source
from timbercube.inputs.lab.reading import read_reference
from timbercube.training.origin.cleaning import without_limits
from timbercube.training.origin.reference import split_genera

KEPT = ["d2H", "d18O", "Ca", "Sr"]


@pytest.fixture(scope="module")
def birch(study):
    """In the order in which they are fitted."""
    trees = study.reference.query("genus == 'Betula'").sort_values(["lon", "lat"], ignore_index=True)
    return trees[["sample_id", "genus", "lon", "lat", "site", "country", *KEPT]]


def split(table, **options):
    (genus,), notes = split_genera(read_reference(table), **options)
    return genus, " ".join(notes)


def shifted(table, rows, **columns):
    """Another source reads Ca and Sr half as high again, δ2H 8 lower and δ18O 3 higher."""
    table = table.assign(**{name: np.where(rows, *texts) for name, texts in columns.items()})
    table.loc[rows, ["Ca", "Sr"]] *= 1.5
    table.loc[rows, ["d2H", "d18O"]] += [-8, 3]
    return table


TRUE_SHIFTS = [-8, 3, np.log(1.5), np.log(1.5)]


@pytest.mark.parametrize(("analyte", "code"), [("Sr", 99999), ("Sr", -999), ("Ca", 9999), ("d2H", -9999), ("d18O", 0)])
def test_a_code_for_a_missing_value_reads_as_an_empty_cell(birch, analyte, code):
    rows = np.arange(len(birch)) % 4 == 0
    (coded, notes), (empty, _) = (split(birch.assign(**{analyte: birch[analyte].mask(rows, v)})) for v in (code, None))
    np.testing.assert_array_equal(coded.samples.values, empty.samples.values)
    assert np.isnan(coded.samples.values).sum() == rows.sum()
    assert not coded.plausible[0, KEPT.index(analyte)] <= code <= coded.plausible[1, KEPT.index(analyte)]
    assert f"({birch.sample_id[0]}) and 82 more rows" in notes
    assert str(code) in notes


def test_zeros_are_missing_only_where_they_far_outnumber_any_measured_value(birch):
    column, rows = KEPT.index("d18O"), np.arange(len(birch)) % 4 == 0
    about_zero = birch["d18O"] - birch["d18O"].median()
    found, notes = split(birch.assign(d18O=about_zero.round(1).mask(rows, 0)))
    assert np.isnan(found.samples.values[rows, column]).all()
    assert "d18O is 0, far more often" in notes
    assert not np.isnan(split(birch.assign(d18O=about_zero.round(0)))[0].samples.values).any()


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (lambda lon, lat: (lat, lon), "longitude and latitude look swapped"),
        (lambda lon, lat: (-lon, lat), "longitude's sign"),
        (lambda lon, lat: (lon, lat - 6), "Correct its position or its country"),
    ],
)
def test_a_site_that_contradicts_its_country_is_left_out_by_name(birch, move, words):
    table, name = birch.copy(), birch.query("country == 'LV'").site.iloc[0]
    rows = table.index[table.site == name]
    table.loc[rows, "lon"], table.loc[rows, "lat"] = move(table.lon[rows], table.lat[rows])
    table.loc[rows, "country"] = ["Latvia", "", ""]
    genus, notes = split(table)
    assert set(birch.site) - set(genus.rows.site) == {name}
    assert f"site {name}" in notes
    assert words in notes


def test_a_tree_just_over_a_border_or_of_an_unknown_country_is_kept(birch):
    table = birch.copy()
    table.loc[0, ["lon", "lat", "country"]], table.loc[3, "country"] = (25.0, 56.1, "LV"), "Lettland?"
    genus, notes = split(table)
    assert len(genus.rows) == len(birch)
    assert "No country is called Lettland?" in notes


@pytest.mark.parametrize(
    ("side", "columns", "source"),
    [
        ("lon > 30", {"lab": ("Away", "Home")}, Source("Away", "")),
        ("lat > 61", {"lab": ("", "Home")}, Source("", "")),
        ("lat < 52", {"material": ("cellulose", "whole wood")}, Source("", "cellulose")),
    ],
)
def test_another_sources_offsets_are_found_within_their_errors(birch, side, columns, source):
    genus, _ = split(shifted(birch, birch.eval(side), **columns))
    assert [each.source for each in genus.scales.corrections] == [source] * 4
    shift, error = np.array([(each.offset.shift, each.offset.error) for each in genus.scales.corrections]).T
    assert (np.abs(shift - TRUE_SHIFTS) < 3 * error).all()
    assert (error < np.array([5.5, 0.7, 0.27, 0.35])).all(), "Each error is less than the spread between trees"
    assert np.abs(genus.samples.values[:, 1] - birch.d18O).max() < 3 * error[1]


def test_one_lab_spelt_two_ways_needs_no_offset(birch):
    assert not split(birch.assign(lab=np.where(birch.lon > 30, "HOME", "Home")))[0].scales.corrections


def test_labs_on_separate_ground_are_refused_by_name_unless_a_bridge_ties_them(birch):
    ends = birch.query("lat < 54 or lat > 63")
    table = shifted(ends, ends.lat > 63, lab=("Away", "Home"))
    with pytest.raises(InputError, match=r"what Away measured lies .* from what Home measured"):
        split(table)
    pieces = birch[:20]
    twice = {"Home": pieces[KEPT].to_numpy(), "Away": shifted(pieces, [True] * 20)[KEPT].to_numpy()}
    genus, _ = split(table, bridge=Bridge.fit(KEPT, {Source(lab, ""): values for lab, values in twice.items()}))
    np.testing.assert_allclose(genus.samples.values, ends[KEPT], rtol=1e-6)


def test_a_labs_lone_far_site_is_left_out_and_stops_nothing(birch):
    far = birch[:3].assign(lab="Away", lon=100.0, lat=60.0, country="RU", site="Siberia")
    genus, notes = split(pd.concat([birch.assign(lab="Home"), far]))
    assert genus.sites == 110
    assert "what Away measured" in notes


@pytest.mark.parametrize("tied_by", ["sample_id", "replicate"])
def test_replicates_are_averaged(birch, tied_by):
    table = pd.concat([birch.assign(d18O=birch.d18O + step, replicate=n) for n, step in ((1, -0.1), (2, 0.1), (3, 0))])
    if tied_by == "replicate":
        table = table.assign(replicate=table.sample_id, sample_id=range(len(table)))
    genus, notes = split(table)
    np.testing.assert_allclose(genus.samples.values, birch[KEPT])
    np.testing.assert_allclose(genus.as_tested, birch[KEPT])
    assert "990 rows are replicates, and were averaged into 330 samples" in notes


def test_trees_that_only_count_their_repeats_alike_are_not_averaged(birch):
    at_one_point = birch.assign(**birch.groupby("site")[["lon", "lat"]].transform("first"), replicate=1)
    assert len(split(at_one_point)[0].rows) == len(birch)


def test_false_alarms_are_judged_on_one_repeat_where_repeats_differ_much(birch):
    noise = np.random.default_rng(0).standard_normal(len(birch))
    genus, _ = split(pd.concat([birch.assign(d18O=birch.d18O + sign * noise, replicate=sign) for sign in (1, -1)]))
    np.testing.assert_allclose(genus.samples.values[:, 1], birch.d18O)
    np.testing.assert_allclose(genus.as_tested[:, 1], birch.d18O - noise)


@pytest.mark.parametrize("sign", [-1, 1])
def test_tight_limits_keep_the_woods_true_centre_and_spread(sign):
    true = np.random.default_rng(0).lognormal(0, 1, 2000)
    limit = np.exp(0.3 * sign)
    censored = sign * (sign * true > sign * limit)
    found = np.log(without_limits(np.where(censored, limit, true), censored, True))
    assert (found.mean(), found.std()) == pytest.approx((np.log(true).mean(), np.log(true).std()), abs=0.04)
    assert (sign * found[censored != 0] > 0.3).all()


def test_a_loose_limit_reads_as_an_empty_cell_and_an_analyte_of_limits_is_left_out(birch):
    rows = np.arange(len(birch)) % 3 == 0
    genus, _ = split(birch.assign(Sr=birch.Sr.astype(object).mask(rows, "<500"), Ni="<5"))
    np.testing.assert_allclose(genus.samples.values[:, 3], birch.Sr.mask(rows))
    assert genus.dropped == {"Ni": "missing or only a limit in 100% of samples"}
