"""Each whole job, from files to files."""
