"""`evosearch` and `python -m evosearch`."""

import sys

from evosearch.cli.main import main
from evosearch.core.gc_tuning import collect_rarely


def run() -> None:
    collect_rarely()
    sys.exit(main())


if __name__ == "__main__":
    run()
