"""Alembic's migrations of the register. A new database is created whole, from `schema.py`."""
