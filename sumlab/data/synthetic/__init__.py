"""Generated news stories, for demos and tests that need no download.

The stories are built to tell small models apart. Names are invented and no two splits share one,
so a summary's names must be copied. Lists and parallel facts tempt a decoder to repeat itself.
Key facts are scattered among asides, so the lead misses some and truncation loses some. Scores on
this data say nothing about scores on real news.
"""

from sumlab.base import errors
from sumlab.base.example import Example
from sumlab.data.synthetic import articles

__all__ = ["SIZES", "generate"]

SIZES = {"train": 6000, "validation": 200, "test": 300}


def generate(split: str, index: int) -> Example:
    """An example that depends only on the arguments, on any platform and Python version."""
    if split not in SIZES:
        raise errors.unknown("split", split, SIZES)
    if not 0 <= index < SIZES[split]:
        raise IndexError(f"The {split} split has {SIZES[split]} examples, got index {index}.")
    article, summary = articles.compose(split, index)
    return Example(id=f"{split}-{index:05d}", documents=(article,), references=(summary,))
