"""One training, as a resumable state machine that hands out rollout requests."""
