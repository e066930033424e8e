"""What trainings produce and what the store says of them, as plain data."""
