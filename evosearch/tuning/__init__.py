"""What to train next, and who won: functions of the trials so far."""
