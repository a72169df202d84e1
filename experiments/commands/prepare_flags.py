"""Turns the flags of `train` or `run` into those of the `prepare` that serves them."""

import shlex

from absl import flags

from sumlab.data.options import ReadOptions

# These mean the same in all three commands.
SHARED = ("study", "recipe", "scale", "init", "set", "grid")


def spelt(values: flags.FlagValues, name: str, as_: str | None = None) -> list[str]:
    """The arguments that give a flag's value to the flag `as_`, or to one of the same name."""
    value = values[name].value if name in values else None
    items = value if isinstance(value, list) else [value]
    return [f"--{as_ or name}={item}" for item in items if item is not None]


def prepare_command(values: flags.FlagValues) -> str:
    """In `prepare`, --data is always the corpus, and other datasets are --downstream."""
    arguments = spelt(values, "corpus", "data")
    arguments += spelt(values, "data", "downstream" if arguments or "study" in values else "data")
    for name in (*SHARED, "data_dir", "code", *vars(ReadOptions())):
        arguments += spelt(values, name)
    return shlex.join(["sumlab", "prepare", *arguments])
