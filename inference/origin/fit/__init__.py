"""How well values fit a place: a genus's model, its likelihood, evidence and calibration."""
