"""What a result was made with: versions, hardware and the user's own code."""
