"""Which files make up a split."""

import pytest

from sumlab.base.errors import InputError
from sumlab.data.layout import warn_of_missing_shards


@pytest.mark.parametrize(
    "name", ["train-{:05}-of-00003.parquet", "c4-train.{:05}-of-00003.json.gz"]
)
def test_a_missing_shard_is_noticed(name):
    warn_of_missing_shards([name.format(n) for n in range(3)], "The data", refuse=True)
    with pytest.raises(InputError, match="has 2 files whose names say 3"):
        warn_of_missing_shards([name.format(n) for n in range(2)], "The data", refuse=True)
