"""BertExt, MatchSum and STRASS. docs/other-systems.md lists how each scale departs."""

from pathlib import Path
from typing import Any, NamedTuple

from sumlab.base.config import override
from sumlab.base.errors import InputError
from sumlab.data import known
from sumlab.runs.sizing import Profile
from sumlab.runs.train import Train, sized_like
from sumlab.runs.vocab import Vocab
from sumlab.systems.models import CONFIG, part_folders
from sumlab.systems.system import Trainable
from sumlab.text.vocab import VocabConfig
from sumlab_zoo.bertext.config import BertExtSystem
from sumlab_zoo.encoder.config import EncoderConfig, read_architecture
from sumlab_zoo.encoder.stage import EncoderStage
from sumlab_zoo.extractive.config import SentenceTrain
from sumlab_zoo.matchsum.config import CandidateConfig, MatchSumSystem, MatchSumTrain
from sumlab_zoo.strass.config import StrassSystem

from ..cli import launch
from . import rules
from .scales import by_scale, column

_ENCODERS = {
    "test": EncoderConfig(dim=8, vocab=VocabConfig(kind="bpe", size=150, max_examples=32)),
    "demo": EncoderConfig(dim=48, vocab=VocabConfig(kind="bpe", size=1600, max_examples=1000)),
    "cpu": EncoderConfig(name="sentence-transformers/all-MiniLM-L6-v2"),
    "paper": EncoderConfig(name="google-bert/bert-base-uncased"),
}
_PRETRAINED_DIM = 128  # An encoder this wide is not one of the small scales' random ones.
_MOST_SENTENCES = 9


class Budget(NamedTuple):
    """How many sentences BertExt selects, and which summaries MatchSum chooses among."""

    sentences: int
    candidates: CandidateConfig


# The datasets of Zhong et al. (2020). Any other gets a budget from its summaries' length where a
# rule sizes the recipe, and otherwise CNN/DailyMail's.
BUDGETS = {
    "reddit_tifu": Budget(2, CandidateConfig(keep=5, fewest=1, most=2)),
    "xsum": Budget(2, CandidateConfig(keep=5, fewest=1, most=2)),
    "cnn_dailymail": Budget(3, CandidateConfig(keep=5, fewest=2, most=3)),
    "wikihow": Budget(4, CandidateConfig(keep=5, fewest=3, most=5)),
    "pubmed": Budget(6, CandidateConfig(keep=7, fewest=6, most=6)),
    "multi_news": Budget(9, CandidateConfig(keep=10, fewest=9, most=9)),
}


class Scale(NamedTuple):
    bertext: BertExtSystem
    matchsum: MatchSumSystem
    strass: StrassSystem


# At `cpu` scale, encoding takes most of the time. All three systems then read the same sentences,
# so a study encodes them once. At `paper` scale, BertExt and MatchSum have their papers' learning
# rate, which is 2e-3 · min(step ** -0.5, step · 10,000 ** -1.5).
SCALES = by_scale(
    Scale,
    bertext={                              # test        demo      cpu       paper
        "model.frozen":                     (False,      False,    True,     False),
        "model.layers":                     (1,          1,        2,        2),
        "model.dim":                        (8,          48,       128,      768),
        "model.feedforward_dim":            (16,         96,       256,      2048),
        "model.heads":                      (2,          2,        4,        8),
        "model.dropout":                    (0,          0,        0.1,      0.1),
        # A random encoder takes some hundred steps to have each [CLS] read its own sentence.
        "training.steps":                   (4,          800,      3000,     50_000),
        "training.batch_size":              (4,          16,       32,       36),
        "training.source_length":           (128,        160,      512,      512),
        "training.target_length":           (16,         64,       100,      100),
        "training.optimizer.learning_rate": (1e-3,       5e-3,     1e-3,     2e-5),
        "training.optimizer.warmup_steps":  (0,          20,       50,       10_000),
        "training.optimizer.decay":         ("constant", "linear", "linear", "inverse_sqrt"),
        "training.max_examples":            (16,         None,     24_000,   None),
        "training.validate_every":          (1000,       100,      250,      1000),
        "training.validation_examples":     (4,          128,      1000,     13_368),
        "search.batch_size":                (4,          16,       16,       16),
        "max_sentences":                    (8,          16,       32,       64),
    },
    matchsum={
        "model.frozen":                     (False,      False,    True,     False),
        # At paper scale, five epochs of CNN/DailyMail.
        "training.steps":                   (4,          200,      1000,     45_000),
        "training.batch_size":              (4,          8,        32,       32),
        "training.source_length":           (128,        160,      512,      512),
        "training.target_length":           (16,         64,       100,      180),
        "training.optimizer.learning_rate": (1e-3,       3e-3,     0.02,     2e-5),
        "training.optimizer.warmup_steps":  (0,          20,       50,       10_000),
        "training.optimizer.decay":         ("constant", "linear", "linear", "inverse_sqrt"),
        "training.max_examples":            (16,         2000,     8000,     None),
        "training.validate_every":          (1000,       40,       100,      1000),
        "training.validation_examples":     (4,          128,      1000,     13_368),
        "search.batch_size":                (4,          16,       16,       16),
        "max_sentences":                    (64,         64,       32,       64),
    },
    strass={
        "training.steps":                   (4,          200,      1000,     20_000),
        "training.batch_size":              (4,          16,       32,       64),
        "training.source_length":           (128,        160,      512,      4096),
        "training.target_length":           (16,         64,       100,      100),
        "training.optimizer.learning_rate": (1e-3,       3e-3,     1e-3,     1e-3),
        "training.optimizer.warmup_steps":  (0,          20,       50,       100),
        "training.optimizer.decay":         ("constant", "linear", "linear", "linear"),
        "training.max_examples":            (16,         2000,     8000,     None),
        "training.validate_every":          (1000,       40,       100,      1000),
        "training.validation_examples":     (4,          128,      1000,     13_368),
        "search.batch_size":                (4,          16,       16,       16),
        "max_sentences":                    (8,          16,       32,       128),
        # With the paper's values of these two, training learns to pick the shortest sentences.
        "compression_weight":               (0.3,        0.1,      0.1,      0.3),
        "sharpness":                        (1,          10,       10,       1),
    },
)  # fmt: skip


def budget(data: str) -> Budget:
    return BUDGETS.get(known.identify(data) or "", BUDGETS["cnn_dailymail"])


def bertext(scale: str, data: str, init: Path | None = None) -> Train:
    """BertExt: an encoder scores each sentence, and the best are taken with trigram blocking."""
    system = override(SCALES[scale].bertext, _extracting(budget(data)))
    rule = rules.where_untuned(lambda _, found: _extracting(_measured(found)), scale, data, BUDGETS)
    return SentenceTrain(name="bertext", data=data, rule=rule, **_start(system, scale, data, init))


def matchsum(scale: str, data: str, init: Path | None = None) -> Train:
    """MatchSum: BertExt, then a matcher that chooses among summaries made of its best sentences."""
    system = override(SCALES[scale].matchsum, _matching(budget(data)))
    rule = rules.where_untuned(_candidates, scale, data, BUDGETS)
    extractor = None if init else bertext(scale, data)
    start = _start(system, scale, data, init)
    return MatchSumTrain(name="matchsum", data=data, extractor=extractor, rule=rule, **start)


def strass(scale: str, data: str, init: Path | None = None) -> Train:
    """STRASS: one dense layer over frozen sentence vectors, and a threshold."""
    start = _start(SCALES[scale].strass, scale, data, init)
    return SentenceTrain(name="strass", data=data, **start)


def encoder_stage(scale: str, data: str) -> EncoderStage:
    """The scale's encoder: a pretrained one, or at small scales one with random weights."""
    config = _ENCODERS[column(scale)]
    rule = None if config.name else rules.where_untuned(_vocabulary, scale, data)
    return EncoderStage(config=config, data=data, rule=rule)


def _vocabulary(stage: EncoderStage, profile: Profile) -> dict[str, Any]:
    if stage.config.name or "vocab.size" in stage.given:
        return {}
    words = Vocab(config=stage.config.vocab, data=stage.data)
    return {"vocab.size": rules.vocabulary(words, profile)["size"], "vocab.flexible": True}


def _measured(profile: Profile) -> Budget:
    """As many sentences as make up a usual summary. Candidates may have one fewer."""
    if not profile.summary_words:
        return BUDGETS["cnn_dailymail"]
    count = round(profile.summary_words.quantile(0.5) / max(1, profile.sentence_words))
    count = min(max(1, count), _MOST_SENTENCES)
    if count > 3:  # Fewer to choose from, since the candidates multiply.
        return Budget(count, CandidateConfig(keep=count + 1, fewest=count - 1, most=count))
    return Budget(count, CandidateConfig(keep=5, fewest=max(1, count - 1), most=max(2, count)))


def _extracting(sizes: Budget) -> dict[str, int]:
    return {"search.sentences": sizes.sentences, "oracle_sentences": sizes.sentences}


def _matching(sizes: Budget) -> dict[str, int]:
    return {f"candidates.{name}": size for name, size in vars(sizes.candidates).items()}


def _candidates(stage: Train, profile: Profile) -> dict[str, int]:
    """The candidates' sizes depend on each other, so if the user has set one, none is changed."""
    settings = _matching(_measured(profile))
    return {} if stage.given & settings.keys() else settings


def _start(system: Trainable, scale: str, data: str, init: Path | None) -> dict[str, Any]:
    """The fields of a stage that starts from the scale's encoder, or from a trained model."""
    if init is None:
        return {"config": system, "encoder": encoder_stage(scale, data)}
    if not (init / CONFIG).is_file():
        raise InputError(
            f"{init} is not a model that this recipe has trained, which is what --init takes. "
            "Give a pretrained encoder as --set=encoder.name=NAME."
        )
    system = sized_like(system, init)
    for folder in part_folders(init, system.tuned_parts).values():
        if read_architecture(folder).dim >= _PRETRAINED_DIM:  # A higher rate would wreck it.
            rate = SCALES["paper"].bertext.training.optimizer.learning_rate
            system = override(system, {"training.optimizer.learning_rate": rate})
    return {"config": system, "init": init}


if __name__ == "__main__":
    launch(__spec__)
