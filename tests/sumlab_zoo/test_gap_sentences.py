"""Gap sentences as a summary."""

import pytest

from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab_zoo.gap_sentences import GapSentences

TEXT = "A a b.\nA b c.\nA a d.\nC e."


@pytest.mark.parametrize(
    ("strategy", "summary"),
    [("lead", "A a b.\nA b c."), ("ind_orig", "A a b.\nA b c."), ("seq_uniq", "A b c.\nA a d.")],
)
def test_it_writes_the_selected_sentences(strategy, summary):
    system = override(GapSentences(), {"gaps.strategy": strategy, "gaps.ratio": 0.5})
    assert system.summarize([TEXT, ""]) == [summary, ""]


def test_masked_words_alone_are_refused():
    with pytest.raises(InputError, match="selects no sentence"):
        override(GapSentences(), {"gaps.preset": "mlm"})
