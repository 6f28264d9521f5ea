"""The tables of release 0.3.0, from which later revisions start."""

revision = "1"
down_revision = None


def upgrade() -> None:
    """No earlier release had a database. `old_store.py` reads their stores."""
