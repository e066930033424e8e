episodes: auto
keep: best
