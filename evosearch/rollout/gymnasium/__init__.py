"""The `gymnasium` back end: any env and any network."""
