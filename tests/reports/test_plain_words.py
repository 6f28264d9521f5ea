import pytest
from hypothesis import given
from hypothesis import strategies as st

from timbercube.reports.plain_words import among_batch, figure, probability, supplier_verdict, watched


@pytest.mark.parametrize(
    ("value", "text"),
    [(5.8e-08, "under 0.0001"), (0.00012, "0.00012"), (0.04996, "0.04996"), (0.05, "0.05"), (0.0503, "0.0503")],
)
def test_a_probability_is_printed_plainly(value, text):
    assert probability(value, 0.05) == text


@given(st.sampled_from([0.05, 0.1, 0.01]), st.floats(-0.01, 0.01))
def test_a_printed_probability_lies_on_its_own_side_of_the_line(line, step):
    printed = float(probability(line + step, line).removeprefix("under "))
    assert (printed < line, printed > line) == (line + step < line, line + step > line)


def test_a_figure_has_no_exponent():
    assert [figure(value) for value in (0.0000583, 0.1234, 12.0, -109.4, 2e10)] == [
        *("0.0000583", "0.123", "12", "-109", "20,000,000,000")
    ]


def test_a_supplier_is_not_called_rejected_for_what_many_suppliers_give_by_chance():
    verdicts = [supplier_verdict({"p_value": 0.01, "q_value": q_value}, 0.05) for q_value in (0.02, 0.4, None)]
    assert verdicts == ["rejected", "not_rejected", "not_assessed"]


@pytest.mark.parametrize(
    ("q_value", "share", "printed"), [(0.3737, 37, 0.37), (0.07, 7, 0.07), (0.1004, 10.04, 0.1004)]
)
def test_the_share_of_honest_shipments_is_the_printed_q_value(q_value, share, printed):
    said = among_batch({"verdict": "rejected", "q_value": q_value})
    assert f" {share}% are expected to be honest (the q-value, {printed})" in said


def test_wood_from_off_the_map_is_not_cleared_of_a_watched_origin():
    sample = {"watch_probability": 0.002, "p_value": 0.001, "watch_note": ""}
    assert "does not exclude Russia" in watched(sample | {"off_map": 0.99}, ["RU"])
    assert "does not exclude" not in watched(sample | {"off_map": 0.02}, ["RU"])
