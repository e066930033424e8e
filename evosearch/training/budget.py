"""How much of a budget is spent, and how far a phase has come."""

from dataclasses import dataclass

from evosearch.settings.run import BudgetSettings


@dataclass
class BudgetTracker:
    limit: BudgetSettings
    steps: int = 0
    generations: int = 0

    @property
    def spent(self) -> float:
        """The share of the budget. The last generation takes it past 1."""
        if self.limit.generations:
            return self.generations / self.limit.generations
        return self.steps / self.limit.steps

    def progress(self, since: float, until: float) -> float:
        """From 0 to 1, through a phase that lasts between these two shares."""
        return 1.0 if self.spent >= until else (self.spent - since) / (until - since)
