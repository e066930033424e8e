episodes: 64
keep: best
