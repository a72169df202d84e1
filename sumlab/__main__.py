"""`python -m sumlab`, which is the `sumlab` command."""

import sys

from sumlab.base import plugins

if __name__ == "__main__":
    sys.exit(plugins.load("commands", "main")())
