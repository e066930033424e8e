"""A process's workers, and the life of each job on them."""
