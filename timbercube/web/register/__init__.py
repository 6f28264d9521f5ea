"""The register: each organisation's shipments, their results and decisions, and a log, kept in a database."""
