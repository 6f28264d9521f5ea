"""The screening job."""
