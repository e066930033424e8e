"""MLflow's UI, and the links into it."""
