"""Whether a user's compiled port behaves as the env that it stands for."""
