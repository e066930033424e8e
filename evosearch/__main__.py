"""`python -m evosearch`."""

import sys

from evosearch.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
