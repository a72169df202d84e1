"""The user's own code as a setting's value: its paths, its keys and its stored form."""

import json
import sys

import pytest

import sumlab
from experiments.recipes import pegasus
from experiments.studies import STUDIES
from pegasus_gsg import GapConfig, GapRule, select_gaps
from sumlab.base import plugins
from sumlab.base.config import flatten, from_dict, keyed_values, override, resolve, to_dict
from sumlab.base.errors import InputError
from sumlab.runs.stage import configure, planned_key
from sumlab.runs.study import Setup, plan
from tests.sumlab.base.own_files import new_process, own_folder  # noqa: F401

RULES = """\
import dataclasses
from pathlib import Path

import pegasus_gsg
import sumlab

Path("ran").touch()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Long(pegasus_gsg.GapRule):
    weight: float = 1.0

    def scores(self, sentences):
        return [self.weight * len(sentence) for sentence in sentences]


def last(sentences):
    return range(len(sentences))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tail(sumlab.Baseline, sumlab.Summarizer):
    letters: int = 4

    def summarizer(self):
        return self

    def generate(self, examples):
        for example in examples:
            yield sumlab.Summary(id=example.id, text=example.text[-self.letters // 1 :])
            1 / self.letters


def shout(text):
    return text.upper()
"""
SENTENCES = ["Short.", "The longest of them all.", "In between."]


@pytest.fixture
def mine(own_folder):  # noqa: F811
    (own_folder / "mine.py").write_text(RULES)
    return own_folder / "mine.py"


def key(strategy, **more):
    settings = {"gaps.strategy": strategy, **more}
    return planned_key(configure(pegasus.pretrain("test", "synthetic"), settings))


def test_a_rule_is_a_spec_a_class_an_instance_or_a_function(mine):
    kind = plugins.load_own("mine.py:Long", "gap rule")[1]
    configs = [GapConfig(strategy=given) for given in ("mine.py:Long", kind, kind())]
    assert configs[0] == configs[1] == configs[2]
    assert select_gaps(SENTENCES, configs[0]) == (1,)
    assert select_gaps(SENTENCES, GapConfig(strategy=kind(weight=-1))) == (0,)
    assert select_gaps(SENTENCES, GapConfig(strategy="mine.py:last")) == (2,)
    assert select_gaps(SENTENCES, GapConfig(strategy=lambda sentences: [1, 0, 0])) == (0,)


def test_its_settings_are_paths_that_outlast_naming_it_again(mine):
    config = override(GapConfig(), {"strategy": "./mine.py:Long", "strategy.weight": "-2"})
    assert list(flatten(config).items())[1:3] == [
        ("strategy", "mine.py:Long"),
        ("strategy.weight", -2.0),
    ]
    assert override(config, {"strategy": f"{mine}:Long"}) == config
    assert override(config, {"strategy": "ind_orig"}) == GapConfig()
    with pytest.raises(InputError, match=r"nearest valid one is 'strategy\.weight'"):
        override(config, {"strategy.wieght": 1})


@pytest.mark.parametrize("name", ["Long", "last"])
def test_the_key_follows_the_code_and_not_the_spelling(mine, name):
    first = key(f"mine.py:{name}")
    assert key(f"./mine.py:{name}") == key(f"{mine}:{name}") == first != key("ind_orig")
    mine.write_text(RULES + "# A comment.\n")
    assert key(f"mine.py:{name}") == first
    mine.write_text(RULES.replace("len(", "1 + len("))
    assert key(f"mine.py:{name}") != first


def test_an_edit_of_an_imported_file_runs_and_counts(mine):
    mine.write_text("import helper\ndef rule(sentences):\n    return helper.SCORES\n")
    keys = set()
    for scores, chosen in [([1, 0, 0], 0), ([0, 1, 0], 1)]:
        mine.with_name("helper.py").write_text(f"SCORES = {scores}")
        assert select_gaps(SENTENCES, GapConfig(strategy="mine.py")) == (chosen,)
        keys.add(key("mine.py"))
    assert len(keys) == 2


def test_in_a_grid_its_setting_reaches_only_its_own_rows(mine):
    grid = {"gaps.strategy": ["lead", "./mine.py:Long"], "gaps.strategy.weight": ["1", "2"]}
    cells = plan(STUDIES["gap_sentences"], Setup(scale="test", grid=grid))
    assert list(dict.fromkeys(cell.system for cell in cells)) == [
        "Lead gap sentences",
        "./mine.py:Long gap sentences, gaps.strategy.weight=1",
        "./mine.py:Long gap sentences, gaps.strategy.weight=2",
    ]


def test_a_record_runs_its_file_only_once_that_is_named(mine, caplog):
    config = override(GapConfig(), {"strategy": "mine.py:Long", "strategy.weight": -1})
    record = json.loads(json.dumps(to_dict(config)))
    new_process()
    mine.with_name("ran").unlink()
    stored = from_dict(GapConfig, record)
    assert to_dict(stored) == record
    assert keyed_values(stored) == keyed_values(config)
    with pytest.raises(InputError, match=f"needs the gap rule Long.*--code={mine}"):
        select_gaps(SENTENCES, stored)
    assert not mine.with_name("ran").exists()

    plugins.allow(moved := mine.rename(mine.with_name("moved.py")))
    assert select_gaps(SENTENCES, stored) == (0,)
    assert not caplog.text
    moved.write_text(RULES.replace("self.weight *", "-self.weight *"))
    assert select_gaps(SENTENCES, from_dict(GapConfig, record)) == (1,)
    assert "moved.py:Long differs from the code that the model was trained with" in caplog.text
    moved.write_text(RULES.replace("weight", "factor"))
    with pytest.raises(InputError, match=r"with the setting weight, which .* no longer has"):
        resolve(from_dict(GapConfig, record), "strategy")


def test_a_record_finds_a_class_that_this_process_has_been_given(own_folder):  # noqa: F811
    class Here(GapRule):
        def scores(self, sentences):
            return [0, 0, 1]

    assert resolve(from_dict(GapConfig, to_dict(GapConfig(strategy=Here()))), "strategy") == Here()


def test_a_worker_without_the_files_gets_copies(mine):
    mine.write_text("def rule(sentences):\n    import helper\n    return helper.SCORES\n")
    mine.with_name("helper.py").write_text("SCORES = [0, 1, 0]")
    record, packed = to_dict(GapConfig(strategy="mine.py")), plugins.pack()
    new_process()
    mine.unlink()
    mine.with_name("helper.py").unlink()
    plugins.unpack(packed)
    assert select_gaps(SENTENCES, from_dict(GapConfig, record)) == (1,)
    del sys.modules["helper"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(s):\n    return 1 / 0", r"bad\.py, line 2: ZeroDivisionError"),
        ("def f(s:\n", r"bad\.py: SyntaxError: .*line 1"),
        ("\ndef f(s):\n    return [1]", r"line 2: f must .* the 3 sentences.* a list of 1\."),
        ("def f(s):\n    pass", "and returned None"),
        ("def f(s):\n    return s", r"and returned \['Short"),
        ("def f(s):\n    return [1, 2, float('nan')]", "returned NaN"),
        ("class f:\n    pass", r"not a gap rule\. Subclass pegasus_gsg\.GapRule, or write"),
        ("def g(s):\n    pass", "has no gap rule f.*one of: g"),
        ("import pegasus_gsg\nclass f(pegasus_gsg.GapRule):\n    x: int = 1", "put @dataclasses"),
        ("import pegasus_gsg\nclass f(pegasus_gsg.GapRule):\n    pass", r"bad\.py: .*scores"),
    ],
)
def test_a_mistake_is_one_line_with_its_place(mine, source, message):
    mine.with_name("bad.py").write_text(source)
    with pytest.raises(InputError, match=message) as caught:
        select_gaps(SENTENCES, GapConfig(strategy="bad.py:f"))
    assert "\n" not in str(caught.value)


def test_a_baseline_is_a_class_or_a_function(mine):
    assert sumlab.load("mine.py:Tail", {"letters": 3}).summarize(["A cat sat"]) == ["sat"]
    assert sumlab.load("mine.py:shout").summarize(["A cat", ""]) == ["A CAT", ""]
    with pytest.raises(InputError, match=r"mine\.py, line 32: ZeroDivisionError"):
        sumlab.load("mine.py:Tail", {"letters": 0}).summarize(["A cat"])
    with pytest.raises(InputError, match="last must return a string"):
        sumlab.load("mine.py:last").summarize(["A cat"])
    with pytest.raises(InputError, match="is not a baseline"):
        sumlab.load("mine.py:Long")


@pytest.mark.parametrize("name", ["Tail", "shout"])
def test_a_baselines_key_follows_its_code(mine, name):
    first = planned_key(sumlab.evaluate(f"mine.py:{name}", "synthetic"))
    new_process()
    assert planned_key(sumlab.evaluate(f"{mine}:{name}", "synthetic")) == first
    mine.write_text(RULES.replace("upper", "lower").replace("// 1", "// 2"))
    assert planned_key(sumlab.evaluate(f"mine.py:{name}", "synthetic")) != first


def test_the_gaps_command_shows_a_rules_own_scores(mine, cli):
    flags = ["--data=-", "--strategy=mine.py:Long", "--set=gaps.strategy.weight=-0.5"]
    text = " ".join(SENTENCES)
    assert cli("gaps", *flags, stdin=text).rows[0]["selected"] == [0]
    shown = " ".join(cli("gaps", *flags, "--show", stdin=text).out.split())
    assert "mine.py:Long selects 1 of 3 Score Gap Sentence 0 -3 masked Short." in shown
