# Leaves the choice to search.sampler.
_target_: null
seed: null
