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
from sumlab.systems.system import SelectionConfig, Trainable
from sumlab.text.vocab import VocabConfig
from sumlab.training.config import OptimizerConfig, TrainingConfig
from sumlab_zoo.bertext.config import BertExtConfig, BertExtSearch, BertExtSystem
from sumlab_zoo.encoder.config import EncoderConfig, read_architecture
from sumlab_zoo.encoder.stage import EncoderStage
from sumlab_zoo.extractive.config import SentenceTrain
from sumlab_zoo.matchsum.config import CandidateConfig, MatcherConfig, MatchSumSystem, MatchSumTrain
from sumlab_zoo.strass.config import StrassSearch, StrassSystem

from . import rules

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


def _adam(learning_rate: float, warmup_steps: int = 20) -> OptimizerConfig:
    return OptimizerConfig(learning_rate=learning_rate, warmup_steps=warmup_steps, decay="linear")


# 2e-3 · min(step ** -0.5, step · 10,000 ** -1.5), in both papers.
_FINE_TUNING = OptimizerConfig(learning_rate=2e-5, warmup_steps=10_000, decay="inverse_sqrt")

_PAPER = Scale(
    BertExtSystem(
        training=TrainingConfig(
            steps=50_000,
            batch_size=36,
            source_length=512,
            optimizer=_FINE_TUNING,
            validation_examples=13_368,
        )
    ),
    MatchSumSystem(
        training=TrainingConfig(
            steps=45_000,  # Five epochs of CNN/DailyMail.
            batch_size=32,
            microbatches=2,
            source_length=512,
            target_length=180,
            optimizer=_FINE_TUNING,
            rematerialize=True,
            validation_examples=13_368,
        )
    ),
    StrassSystem(
        max_sentences=128,
        training=TrainingConfig(
            steps=20_000,
            batch_size=64,
            source_length=4096,
            optimizer=_adam(1e-3, warmup_steps=100),
            validation_examples=13_368,
        ),
    ),
)

# With the paper's sharpness of 1 and weight of 0.3, training learns to pick the shortest sentences.
_STRASS: dict[str, Any] = {"sharpness": 10, "compression_weight": 0.1}

# Encoding takes most of the time. All three read the same sentences, so a study encodes them once.
_CPU_TRAINING = TrainingConfig(
    steps=1000,
    batch_size=32,
    source_length=512,
    optimizer=_adam(1e-3, warmup_steps=50),
    max_examples=8000,
    validate_every=100,
    validation_examples=1000,
)
_CPU = Scale(
    BertExtSystem(
        model=BertExtConfig(frozen=True, dim=128, feedforward_dim=256, heads=4),
        max_sentences=32,
        training=override(
            _CPU_TRAINING, {"steps": 3000, "max_examples": 24_000, "validate_every": 250}
        ),
    ),
    MatchSumSystem(
        model=MatcherConfig(frozen=True),
        max_sentences=32,
        training=override(_CPU_TRAINING, {"optimizer.learning_rate": 0.02}),
    ),
    StrassSystem(max_sentences=32, training=_CPU_TRAINING, **_STRASS),
)

_DEMO_TRAINING = TrainingConfig(
    steps=200,
    source_length=160,
    target_length=64,
    optimizer=_adam(3e-3),
    max_examples=2000,
    validate_every=100,
    validation_examples=128,
)
_DEMO = Scale(
    BertExtSystem(
        model=BertExtConfig(layers=1, dim=48, feedforward_dim=96, heads=2, dropout=0),
        max_sentences=16,
        # A random encoder takes some hundred steps to have each [CLS] read its own sentence.
        training=override(
            _DEMO_TRAINING, {"steps": 800, "max_examples": None, "optimizer.learning_rate": 5e-3}
        ),
    ),
    MatchSumSystem(training=override(_DEMO_TRAINING, {"batch_size": 8})),
    StrassSystem(max_sentences=16, training=_DEMO_TRAINING, **_STRASS),
)

_TEST_TRAINING = TrainingConfig(
    steps=4,
    batch_size=4,
    source_length=128,
    target_length=16,
    max_examples=16,
    validation_examples=4,
)
_TEST = Scale(
    BertExtSystem(
        model=BertExtConfig(layers=1, dim=8, feedforward_dim=16, heads=2, dropout=0),
        max_sentences=8,
        training=_TEST_TRAINING,
        search=BertExtSearch(batch_size=4),
    ),
    MatchSumSystem(training=_TEST_TRAINING, search=SelectionConfig(batch_size=4)),
    StrassSystem(max_sentences=8, training=_TEST_TRAINING, search=StrassSearch(batch_size=4)),
)

SCALES = {"test": _TEST, "demo": _DEMO, "cpu": _CPU, "paper": _PAPER}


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
    return SentenceTrain(
        name="strass", data=data, **_start(SCALES[scale].strass, scale, data, init)
    )


def encoder_stage(scale: str, data: str) -> EncoderStage:
    """The scale's encoder: a pretrained one, or at small scales one with random weights."""
    config = _ENCODERS[scale]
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
            rate = {"training.optimizer.learning_rate": _FINE_TUNING.learning_rate}
            system = override(system, rate)
    return {"config": system, "init": init}
