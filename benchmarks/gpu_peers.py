"""gymnax's side of the GPU's timings, run by the peers' Python."""

from speed_common import answer
from speed_peers import gymnax_rollouts


def fastest_rollouts(env, seconds, files):
    """One timing for each file of policies. One process times them all, since JAX starts slowly."""
    for file in files.values():
        yield max(gymnax_rollouts(env, seconds, file), key=lambda timing: timing.work / timing.wall)


if __name__ == "__main__":
    answer(globals())
