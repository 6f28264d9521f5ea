"""Cross-validating the origin test."""
