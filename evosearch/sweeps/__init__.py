"""What a grid and a search do, step by step."""
