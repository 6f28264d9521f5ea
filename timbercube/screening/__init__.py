"""Claims, each shipment's record, the review queue and suppliers, for `screen` and `plan`."""
