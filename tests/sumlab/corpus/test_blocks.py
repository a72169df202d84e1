import numpy as np
import pytest

from sumlab.corpus import blocks
from sumlab.data.prepared import ShardEntry
from sumlab.runs.training_data import _draw
from sumlab.training.features import with_id

SHARDS, ROWS = 3, 400  # Every other row is kept.


@pytest.fixture(scope="module")
def open_store(tmp_path_factory):
    folder, shards = tmp_path_factory.mktemp("blocks"), []
    for shard in range(SHARDS):
        content, digest = blocks.encode(
            with_id({"source": [n] * (n % 7), "target": [1], blocks.POSITION: [n % ROWS]}, f"é{n}")
            for n in range(shard * ROWS, (shard + 1) * ROWS, 2)
        )
        (folder / f"{shard}{blocks.SUFFIX}").write_bytes(content)
        shards.append(ShardEntry(str(shard), ROWS, ROWS // 2, 0, digest, len(content)))
    return lambda limit=None, gone=(): blocks.BlockStore(
        folder, shards, limit, np.array(gone, int), lambda row: row
    )


@pytest.mark.parametrize("limit", [None, 1, 400, 531])
@pytest.mark.parametrize("gone", [(), (1, 2, 3, 63, 64, 199, 200, 599)])
def test_it_gives_the_first_rows_less_those_that_are_gone(open_store, limit, gone):
    rows = range(limit or SHARDS * ROWS)
    expected = [n for record, n in enumerate(rows[::2]) if record not in gone]
    store = open_store(limit, gone)
    assert [store.id(index) for index in range(len(store))] == [f"é{n}" for n in expected]
    assert store.dropped == len(rows[1::2])
    assert store.lengths("source").tolist() == [n % 7 for n in expected]
    backwards = store.many(np.arange(len(store))[::-1])
    assert [row["source"].tolist() for row in backwards] == [[n] * (n % 7) for n in expected[::-1]]


def test_a_sample_of_a_very_large_store_is_of_runs(open_store, monkeypatch):
    monkeypatch.setattr(blocks, "_SMALL", 10)
    monkeypatch.setattr("sumlab.runs.training_data._FEWEST_RUNS", 10)
    for count in (75, 599):
        sample = _draw(open_store(), count)
        records = [int(sample.id(index)[1:]) // 2 for index in range(len(sample))]
        assert len(set(records)) == count
        assert len({record // (count // 10) for record in records}) == 11
