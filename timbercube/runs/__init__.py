"""The run folder, its stored tables, and the result that users get."""
