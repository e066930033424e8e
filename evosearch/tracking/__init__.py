"""The store of runs. The only importer of MLflow."""
