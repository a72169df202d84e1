"""Which entries of a data folder `sumlab list` shows."""

from experiments.commands import list as list_command


def test_only_what_opens_as_a_dataset_is_listed(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(list_command, "_MOST_FILES", 3)
    for name in (
        *("rows.jsonl", "splits/train.jsonl", "splits/test.jsonl", "stories/a.story"),
        *("several/a/test.jsonl", "several/b/test.jsonl", "pictures/a.png"),
        *("report/results.json", "report/table.tex", "report/table.csv"),
        *(f"large/{number}.story" for number in range(4)),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('{"document": "A text.", "summary": "Text."}\n')
    (tmp_path / "empty").mkdir()
    outcome = cli("list", f"--data_dir={tmp_path}")
    local = {line.split()[0] for line in outcome.out.splitlines() if str(tmp_path) in line}
    assert (local, outcome.err) == ({"rows", "splits", "stories", "large"}, "")
