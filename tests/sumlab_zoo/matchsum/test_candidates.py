"""Candidates and the analysis of a dataset. None of these tests runs a network."""

import pytest

import sumlab
from sumlab.base.errors import InputError
from sumlab.base.formats import read_record
from sumlab.data.jsonl import write_rows
from sumlab_zoo.matchsum.candidates import (
    make_candidates,
    mean_rouge,
    rank_candidates,
    rank_distribution,
)
from sumlab_zoo.matchsum.config import CandidateConfig


@pytest.mark.parametrize(
    ("sentences", "count"), [(1, 1), (2, 1), (3, 4), (4, 10), (5, 20), (9, 20)]
)
def test_short_documents_have_fewer_candidates(sentences, count):
    ranking = list(reversed(range(sentences)))
    candidates = make_candidates(ranking, CandidateConfig())
    assert len(set(candidates)) == len(candidates) == count <= CandidateConfig().count == 20
    assert {index for found in candidates for index in found} == set(ranking[:5])
    assert all(list(found) == sorted(found) for found in candidates)


@pytest.mark.parametrize("sizes", [{"fewest": 4}, {"keep": 2}, {"keep": 60, "most": 9}])
def test_impossible_candidates_are_refused(sizes):
    with pytest.raises(InputError):
        CandidateConfig(**sizes)


def test_candidates_are_judged_by_the_scorer_of_the_tables():
    sentences = ["Dogs bark at night.", "Cats slept.", "It rains."]
    references = ["A cat sleeps.\nDogs barked.", "It rains at night."]
    candidates = [(0, 1), (1, 2), (2,)]
    for found, ours in zip(candidates, mean_rouge(sentences, candidates, references), strict=True):
        scores = sumlab.score(["\n".join(sentences[i] for i in found)], [references])
        assert ours == pytest.approx(
            (scores["rouge1"] + scores["rouge2"] + scores["rougeLsum"]) / 3
        )


# The two best sentences say the same, so the best summary takes the worst one.
PEARL = ["Red foxes dig deep holes.", "Red foxes dig deep.", "Owls hoot."]
REFERENCE = "Red foxes dig deep holes.\nOwls hoot."


def test_a_pearl_loses_by_its_sentences_and_wins_as_a_whole():
    ranked = rank_candidates(PEARL, [REFERENCE], CandidateConfig(keep=3, fewest=2, most=2))
    assert ranked.candidates == [(0, 1), (0, 2), (1, 2)]
    assert ranked.best == 1
    # The first has 9 words to the reference's 7, and shares 5 of them and 4 bigrams.
    assert ranked.rouge_K[:2] == pytest.approx([100 * (10 / 16 + 8 / 14 + 10 / 16) / 3, 100])


def test_ranks_fall_in_the_bins_that_the_headers_name():
    shares = rank_distribution([1, 1, 2, 3, 5, 6, 10, 11, 30, 31])
    assert shares == {"z = 1": 20, "2": 10, "3-5": 20, "6-10": 20, "11-30": 20, "over 30": 10}


def test_the_study_shows_the_ranks_and_a_gap_that_is_the_difference_of_its_rows(cli, tmp_path):
    documents = [" ".join(PEARL), " ".join(PEARL[::2])]
    write_rows(
        tmp_path / "xsum/test.jsonl", ({"document": d, "summary": REFERENCE} for d in documents)
    )
    flags = [f"--data={tmp_path / 'xsum'}", f"--workdir={tmp_path}", "--scale=test"]
    out = cli("run", "--study=summary_level_gap", *flags).out
    by_sentence, by_summary, _ = read_record(tmp_path / "summary_level_gap/results.json")["rows"]
    gap = sum(by_summary[m] - by_sentence[m] for m in ("rouge1", "rouge2", "rougeLsum")) / 3
    assert by_summary["table"]["figures"]["Gap"] == pytest.approx(gap)
    line = out.partition("Rank of the best summary")[2].splitlines()[4].split()
    assert line[-7:] == ["50.00", "50.00", *["0.00"] * 4, f"{gap:.2f}"]
