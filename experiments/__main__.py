"""`python -m experiments`, which is the `sumlab` command."""

from .cli import launch

if __name__ == "__main__":
    launch(__spec__)
