"""One file for each revision of the register's tables."""
