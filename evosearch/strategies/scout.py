"""Looks for any difference in score, where every policy so far has scored the same."""

from collections import Counter

import numpy as np

from evosearch.core.arrays import Doubles, Floats

_NEW_SHARE = 0.25  # of the members, which owe nothing to earlier ones
_STEP_SIZES = 0.3, 2.0  # in sigmas
_WIDEST = 4.0  # spread of a new member, in sigmas
_KEPT_POPULATIONS = 4
_WHOLE_EVERY = 6  # generations


class Scout:
    """Novelty search (Lehman and Stanley, 2011) on the one behaviour that every env shows: how long
    an episode lasts. It keeps a member for each length, and varies those whose length is rare."""

    def __init__(self, members: int, sigma: float) -> None:
        self._members, self._sigma = members, sigma
        self._archive: dict[int, Floats] = {}
        self._uses: Counter[int] = Counter()
        self._generations = self._longest_ending = 0

    @property
    def patience(self) -> int | None:
        """The steps after which the next episodes are cut, if they are.

        Where some episodes end early, those that last far longer mostly go round in circles until
        the time limit. Now and then they play on, in case that is where the reward lies.
        """
        plays_on = self._generations % _WHOLE_EVERY == 0
        return None if plays_on or not self._longest_ending else 2 * self._longest_ending

    def ask(self, rng: np.random.Generator, origin: Floats) -> Floats:
        """The new members lie around `origin`."""
        centres = np.tile(origin, (self._members, 1))
        scales = np.exp(rng.uniform(0, np.log(_WIDEST), self._members))
        if len(lengths := list(self._archive)) > 1:
            for row in range(round(_NEW_SHARE * self._members), self._members):
                rarity = np.array([1 / self._uses[length] for length in lengths])
                length = lengths[rng.choice(len(lengths), p=rarity / rarity.sum())]
                self._uses[length] += 1
                centres[row] = self._archive[length]
                scales[row] = np.exp(rng.uniform(*np.log(_STEP_SIZES)))
        noise = rng.standard_normal(centres.shape, np.float32)
        members: Floats = centres + (self._sigma * scales[:, np.newaxis]).astype(np.float32) * noise
        return members

    def tell(self, members: Floats, lengths: Doubles) -> None:
        # The longest episodes stand for those that never end, wherever they were cut.
        ended = lengths < lengths.max()
        self._longest_ending = int(lengths.max(where=ended, initial=self._longest_ending))
        self._generations += 1
        if ended.any():
            lengths = np.where(ended, lengths, 0)
        for member, length in zip(members, map(round, lengths), strict=True):
            self._archive[length] = member.copy()
            self._uses[length] += 1
        rarest = sorted(self._archive, key=self._uses.__getitem__)
        for length in rarest[_KEPT_POPULATIONS * self._members :]:
            del self._archive[length]
