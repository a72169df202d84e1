import io

import pytest

from pegasus_gsg import GapConfig, make_gaps

TEXT = "Cats sleep [bold]all\x1b[2J day. Rain fell. Cats sleep and dogs bark. Dogs bark."


def test_a_terminal_gets_the_first_document_with_its_scores(cli, monkeypatch):
    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    monkeypatch.setattr(io, "TextIOWrapper", Terminal)
    monkeypatch.setenv("TERM", "dumb")
    lines = [" ".join(line.split()) for line in cli("gaps", "--data=-", stdin=TEXT).out.split("\n")]
    assert lines[:6] == [
        "0: ind_orig selects 1 of 4",
        "Score Gap Sentence",
        "0 26.7 Cats sleep [bold]all\\x1b[2J day.",
        "1 0.0 Rain fell.",
        "2 53.3 masked Cats sleep and dogs bark.",
        "3 26.7 Dogs bark.",
    ]


@pytest.mark.parametrize(("flags", "shown"), [([], 1), (["--limit=3"], 3)])
def test_show_prints_tables_into_a_pipe(cli, news, flags, shown):
    assert cli("gaps", f"--data={news}", "--show", *flags).out.count("ind_orig selects") == shown


@pytest.mark.parametrize(("flags", "ratio"), [([], 0.45), (["--ratio=0.75"], 0.75)])
def test_a_preset_holds_unless_a_flag_is_typed(cli, flags, ratio):
    text = " ".join(f"Rain fell on day {day}." for day in range(20))
    flags = [*flags, "--data=-", "--set=gaps.preset=large", "--seed=3", "--epoch=2"]
    (row,) = cli("gaps", *flags, stdin=text).rows
    gaps = make_gaps(text, GapConfig(ratio=ratio, visible=0.2), seed=3, epoch=2)
    assert (row["selected"], row["visible"]) == (list(gaps.selected), list(gaps.visible))


def test_a_file_gets_the_rows_that_a_pipe_does(cli, tmp_path):
    flags = ["--data=synthetic", "--limit=37", "--set=gaps.preset=mixed", "--seed=1"]
    cli("gaps", *flags, f"--output={tmp_path / 'gaps.jsonl'}")
    piped = cli("gaps", *flags)
    assert len(piped.rows) == 37
    assert (tmp_path / "gaps.jsonl").read_text() == piped.out
