"""What the spelling of a --data value tells, before anything is opened."""

import re

from sumlab.data import mixture, seeded_split, shuffled, validation_rows
from sumlab.data.sources import SYNTHETIC, SYNTHETIC_QUESTIONS

MEMBER = re.compile(r"(?:(?<=^mix:)|(?<=,))\s*([^,]+?)(?=(?:=\d+)?\s*(?:,|$))")


def members(spec: str) -> list[str]:
    """Those of a mixture, or else the spec itself."""
    return MEMBER.findall(spec) if spec.startswith(mixture.PREFIX) else [spec]


def sources_of(spec: str) -> list[str]:
    """The data behind every prefix that makes a dataset of others."""
    if spec.startswith(mixture.PREFIX):
        return [source for member in members(spec) for source in sources_of(member)]
    for prefix in (seeded_split.PREFIX, validation_rows.PREFIX, shuffled.PREFIX):
        if spec.startswith(prefix):
            return sources_of(spec.removeprefix(prefix))
    return [spec]


def is_generated(spec: str) -> bool:
    return all(source in (SYNTHETIC, SYNTHETIC_QUESTIONS) for source in sources_of(spec))
