import pytest


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"budget": "ten"}, "The field budget must be a whole number."),
        ({}, "The field budget is needed."),
        ({"budget": "1", "alpha": "5%"}, "The field alpha must be a number."),
        ({"budget": "1", "colour": "red"}, "The field colour is not known here."),
        ({"budget": "1", "watch": "Atlantis"}, "“Origins to watch” names Atlantis"),
    ],
)
def test_a_field_that_cannot_be_used_is_named_in_plain_words(client, fields, message):
    manifest = {"manifest": ("may.csv", "shipment_id,genus,claim\nLOT-1,Betula,Latvia\n")}
    assert client.post("/plan", files=manifest, data=fields).json()["detail"].startswith(message)
