"""Networks, their flat weights, and the file a trained one is saved in."""
