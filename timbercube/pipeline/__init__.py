"""The steps that `screen`, `plan`, `locate` and `compare` share."""
