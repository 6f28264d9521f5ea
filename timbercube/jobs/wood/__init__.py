"""The wood identifier's jobs."""
