"""The tables, pages and figures that people read."""
