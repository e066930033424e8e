episodes: 64
