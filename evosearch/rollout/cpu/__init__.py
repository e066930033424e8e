"""The `compiled` back end: episodes in SIMD lanes."""
