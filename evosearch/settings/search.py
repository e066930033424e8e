"""Settings of a search."""

from evosearch.settings.base import Count, Section


class SearchSettings(Section):
    name: str | None
    trials: Count
