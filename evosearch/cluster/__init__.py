"""Which process runs which job: shared storage, leases and launchers."""
