"""The locating job."""
