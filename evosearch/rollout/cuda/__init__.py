"""The `cuda` back end: one episode in each GPU thread."""
