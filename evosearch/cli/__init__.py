"""The command line: thin shells that import what they need only when they run."""
