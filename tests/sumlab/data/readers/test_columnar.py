import io
import json

import pyarrow as pa
import pytest

from sumlab.base.errors import InputError
from sumlab.data.sources import open_dataset

ROWS = [{"document": f"Text {number}.", "summary": "Short."} for number in range(30)]


def stream(rows, writer=pa.ipc.new_stream):
    table = pa.Table.from_pylist(rows)
    with writer(data := io.BytesIO(), table.schema) as file:
        file.write_table(table, max_chunksize=20)
    return data.getvalue()


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_a_file_is_read_whole_or_refused(read, writer):
    data = stream(ROWS, writer)
    assert read("arrow", data) == ROWS
    for size in range(0, len(data), 8):
        with pytest.raises(InputError, match="truncated"):
            read("arrow", data[:size])


def test_a_saved_dataset_has_its_own_splits_and_no_caches(tmp_path, caplog):
    sizes = {"train": 3, "test": 2, "ca_test": 1}
    (tmp_path / "dataset_dict.json").write_text(json.dumps({"splits": list(sizes)}))
    for split, size in sizes.items():
        (folder := tmp_path / split).mkdir()
        for name in ("data-00000-of-00002", "data-00001-of-00002", "cache-1f"):
            (folder / f"{name}.arrow").write_bytes(stream(ROWS[:size]))
        for name in ("state", "dataset_info"):
            (folder / f"{name}.json").write_text("{}")
    dataset = open_dataset(str(tmp_path))
    assert {split: dataset.count_examples(split) / 2 for split in dataset.splits} == sizes
    assert open_dataset(str(tmp_path / "test")).splits == ("test",)
    assert not caplog.records
