"""How much of a budget is spent, and how much room it still has."""

import math
from dataclasses import dataclass

from evosearch.settings.run import BudgetSettings

_SLACK = 0.1


@dataclass
class BudgetTracker:
    limit: BudgetSettings
    steps: int = 0
    generations: int = 0

    @property
    def spent(self) -> float:
        """The share of the budget. The last generation may take it past 1."""
        if self.limit.generations:
            return self.generations / self.limit.generations
        return self.steps / self.limit.steps

    @property
    def room(self) -> float:
        """The steps that may still be played."""
        return self.portion(1 + _SLACK) - self.steps

    def portion(self, share: float) -> float:
        """That share in steps. It is infinite unless the steps are strictly limited."""
        return share * self.limit.steps if self.limit.limits_steps else math.inf

    def progress(self, since: float, until: float) -> float:
        """From 0 to 1, through a phase that lasts between these two shares."""
        return 1.0 if self.spent >= until else (self.spent - since) / (until - since)
