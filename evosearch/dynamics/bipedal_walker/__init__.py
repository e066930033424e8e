"""BipedalWalker-v3 and its hardcore version, without Box2D."""
