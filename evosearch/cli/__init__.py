"""The evosearch command."""
