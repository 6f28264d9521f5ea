import pytest
from hypothesis import given
from hypothesis import strategies as st

from timbercube.reports.plain_words import figure, how_samples_add_up, probability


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


@pytest.mark.parametrize(
    ("verdict", "rejected", "words"),
    [("not_rejected", 1, "can happen by chance"), ("rejected", 0, "together they fit too poorly")],
)
def test_a_shipment_that_differs_from_its_samples_says_why(verdict, rejected, words):
    shipment = {"verdict": verdict, "p_value": 0.1, "samples": 3, "rejected_samples": rejected, "unassessed_samples": 0}
    assert words in how_samples_add_up(shipment)
