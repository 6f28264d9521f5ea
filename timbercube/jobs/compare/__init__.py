"""The job that weighs two origins against each other."""
