"""What has to be kept for good: public names, and what stored records imply."""

import dataclasses
import importlib

import pytest

from experiments import recipes
from experiments.studies import STUDIES
from sumlab.base.config import Config
from sumlab.runs.study import Setup, plan
from sumlab.systems.system import find_system, system_names

PUBLIC = {
    "sumlab": "Baseline BeamSummarizer Candidate Cell Comparison Config Cost Example InputError "
    "Metric Replay Results SearchConfig Setup StepDecoder Summarizer Summary Task Trainable "
    "compare configure evaluate examples load run score train",
    "pgen_jax": "CoverageConfig PointerGenerator PointerGeneratorConfig",
    "pegasus_gsg": "BASE GapConfig GapRule LARGE PositionEncoding Stack Transformer "
    "TransformerConfig make_gaps select_gaps",
}

SEARCH = (
    "beam_size=4 min_length=0 max_length=120 length_penalty='power' alpha=1.0 stopping='bound' "
    "ban_unknown=False no_repeat_ngram=0 repetition_penalty=1.0 sample=None temperature=None "
    "top_k=None top_p=None seed=0 first_token=None force_end=False keywords=0 "
    "keywords_from='source' source_length=None keep_source_end=False "
    "precision='float32' batch_size=16 layout='data_parallel'"
)
PICKER = "sentences=3 max_words=None"
# What each field is taken to be where a stored model or stage lacks it. Add new fields here, and
# change no value: a field whose default changes gives this one as `formerly` (see Config).
# A section shows as its class if all of it is at its defaults.
IMPLIED = {
    "AbsentNames": "",
    "AbsentNumbers": "",
    "Architecture": "layers=12 dim=768 feedforward_dim=3072 heads=12 positions=512 segments=2 "
    "activation='gelu' layer_norm_epsilon=1e-12 dropout=0.1 attention_dropout=0.1",
    "Baseline": "",
    "BertExtConfig": "frozen=False layers=2 dim=768 feedforward_dim=2048 heads=8 dropout=0.1",
    "BertExtSearch": "batch_size=16 sentences=3 no_repeat_ngram=3",
    "BertExtSystem": "model=BertExtConfig training=TrainingConfig search=BertExtSearch "
    "max_sentences=64 oracle_sentences=3",
    "BertScore": "model='FacebookAI/roberta-large' layers=None part='f1' leading_space=True",
    "CandidateConfig": "keep=5 fewest=2 most=3",
    "CapsuleConfig": "words=42 glove=False embedding_dim=300 filters=100 capsules=12 "
    "capsule_dim=30 routings=3 hidden_dim=100 decoder_dim=256 dropout=0.2",
    "CapsuleSystem": "model=CapsuleConfig training=TrainingConfig search=SelectionConfig "
    "reconstruction_weight=5e-05",
    "CorrectedRouge": "of='rouge1' draws=10",
    "DppConfig": "capsule_weight=0.0",
    "DppSearchConfig": "batch_size=16 max_words=100 max_candidates=1000",
    "DppSystem": "model=DppConfig training=TrainingConfig search=DppSearchConfig",
    "EncoderConfig": "name=None layers=None dim=32 heads=2 vocab=VocabConfig",
    "Faithfulness": "model='FacebookAI/roberta-large-mnli' premise_sentences=3",
    "LevelOracle": "sentences=None max_words=None level='summary' candidates=CandidateConfig",
    "MatchSumSystem": "model=MatcherConfig training=TrainingConfig search=SelectionConfig "
    "max_sentences=64 candidates=CandidateConfig gold_margin=0.0 "
    "rank_margin=0.01",
    "MatcherConfig": "frozen=False",
    "Metric": "",
    "Objective": "",
    "QfeConfig": "extractor='recurrent' vectors='learned' embedding_dim=300 character_filters=100 "
    "word_matches=False dim=150 glimpse=True dropout=0.2",
    "QfeSearchConfig": "batch_size=16 beam_size=5 max_evidence=12 threshold=0.3 answer_length=16",
    "QfeSystem": "model=QfeConfig training=TrainingConfig search=QfeSearchConfig query_length=80 "
    "max_sentences=100 evidence_weight=1.0 coverage_weight=1.0",
    "ReleasedOutputs": "",
    "SelectionConfig": "batch_size=16",
    "SentenceSystem": "training=TrainingConfig search=SearchConfig max_sentences=64",
    "StrassConfig": "threshold=0.8",
    "StrassSearch": "batch_size=16 anchor='transformed' threshold=None",
    "StrassSystem": "model=StrassConfig training=TrainingConfig search=StrassSearch "
    "max_sentences=64 compression_weight=0.3 sharpness=1.0",
    "BiSetSystem": "model=RewriterConfig training=TrainingConfig search=RewriterSearch "
    "template_length=15",
    "ExtractorConfig": "embedding_dim=128 hidden_dim=200 sentences=50 words=50",
    "LibraryConfig": "k1=1.2 b=0.75 words=100 max_examples=None",
    "PegasusPointerSystem": "model=TransformerConfig training=TrainingConfig search=SearchConfig "
    "gaps=None label_smoothing=0.0 keep_source_end=False coverage_weight=1.0",
    "RankingSystem": "training=TrainingConfig search=SearchConfig template_length=15 candidates=30"
    " ranked=30",
    "Re3SumSystem": "model=RewriterConfig training=TrainingConfig search=RewriterSearch "
    "template_length=15 candidates=30 ranked=30",
    "RerankerConfig": "dim=300 blocks=4 matches=10 dropout=0.1",
    "RerankerSearch": "batch_size=16 template='reranked'",
    "RerankerSystem": "model=RerankerConfig training=TrainingConfig search=RerankerSearch "
    "template_length=15 candidates=30 ranked=30",
    "RewriterConfig": "embedding_dim=500 hidden_dim=500 layers=2 dropout=0.3 tied_output=False "
    "scaled=False",
    "RewriterSearch": f"{SEARCH} template='reranked'",
    "TemplateSystem": "training=TrainingConfig search=SearchConfig template_length=15",
    "TranslateConfig": "translate=TranslatorConfig",
    "TranslatorConfig": "source='de' target='en' model='Helsinki-NLP/opus-mt-{source}-{target}' "
    "prefix=None beam_size=1 no_repeat_ngram=8 column=None python=None batch_size=32",
    "UnifiedConfig": "pointer=True coverage=None embedding_dim=128 hidden_dim=256 "
    "attention_dim=512 tied_output=False initialization='paper' extractor=ExtractorConfig",
    "UnifiedSearchConfig": f"{SEARCH} initial_attention=False mode='end_to_end' threshold=0.5",
    "UnifiedSystem": "model=UnifiedConfig training=TrainingConfig search=UnifiedSearchConfig "
    "average_over='examples' trains='both' extractor_weight=5.0 inconsistency_weight=1.0 "
    "top_words=3",
    "WordVectorsConfig": "file='glove.840B.300d.txt' size=50000",
    "CoverageConfig": "loss_weight=1.0 fresh_weights=False",
    "GapConfig": "strategy='ind_orig' ratio=0.3 max_words=None min_ratio=None visible=0.0 "
    "noise=0.0 noise_kind='uniform' scoring='plain' splitter='standard' seq_candidates=1000 "
    "mlm_ratio=0.0 mlm_whole_words=False",
    "GapRule": "",
    "GapSentences": "gaps=GapConfig seed=0",
    "GivenConfig": "search=SearchConfig",
    "Lead": f"{PICKER} interleave=False",
    "OptimizerConfig": "kind='adam' learning_rate=0.001 warmup_steps=0 decay='constant' "
    "hold_steps=10000 clip_norm=None",
    "Oracle": PICKER,
    "PegasusSystem": "model=TransformerConfig training=TrainingConfig search=SearchConfig "
    "gaps=None label_smoothing=0.0 keep_source_end=False",
    "PointerGeneratorConfig": "pointer=True coverage=None embedding_dim=128 hidden_dim=256 "
    "attention_dim=512 tied_output=False initialization='paper'",
    "PointerGeneratorSystem": "model=PointerGeneratorConfig training=TrainingConfig "
    "search=PointerSearchConfig average_over='examples'",
    "PointerSearchConfig": f"{SEARCH} initial_attention=False",
    "PositionEncoding": "",
    "PredictConfig": "split='test' limit=None sample=None sample_seed=0 timed=False",
    "RandomSentences": f"{PICKER} seed=0",
    "RougeConfig": "rouge='python' tokenizer='auto' split_sentences=None max_words=None su4=False",
    "SearchConfig": SEARCH,
    "SentencePicker": PICKER,
    "System": "",
    "TextRank": PICKER,
    "Trainable": "training=TrainingConfig search=SearchConfig",
    "TrainingConfig": "steps=1000 batch_size=16 microbatches=1 source_length=400 "
    "target_length=100 schedule='' source_buckets=1 target_buckets=1 optimizer=OptimizerConfig "
    "precision='float32' rematerialize=None layout='auto' memory_gb=None seed=0 "
    "max_examples=None "
    "validate_every=1000 checkpoint_seconds=600.0 validation_examples=1000 sample_examples=0 "
    "log_every=50 peak_tflops=None random_examples=True",
    "TransformerConfig": "encoder_layers=12 decoder_layers=12 dim=768 feedforward_dim=3072 "
    "heads=12 dropout=0.1 sinusoids='hugging_face' layer_norm_epsilon=1e-05 "
    "start_vector='pad_embedding' start_id=0 norm='pre' embedding_norm=False "
    "scale_embedding=True learned_positions=None position_offset=0 activation='relu' "
    "attention_bias=False logits_bias=False attention_dropout=None activation_dropout=None "
    "share_dropout_masks=True rotary=False shifted_heads=0 init='glorot' norm_kind='layer' "
    "relative_buckets=None relative_max_distance=128 head_dim=None scale_attention=True "
    "gated_feedforward=False feedforward_bias=True tied_output=True scale_output=False "
    "final_dropout=False source_prefix='' positions=None",
    "VocabConfig": "kind='word' size=50000 flexible=False lowercase=True max_examples=None "
    "file=None",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_these_and_all_load(name):
    package = importlib.import_module(name)
    assert sorted(package.__all__) == PUBLIC[name].split()
    for member in package.__all__:
        assert getattr(package, member).__module__.startswith(f"{name}.")


def test_a_users_study_can_name_the_recipes():
    assert recipes.__all__ == ["RECIPES"]


def subclasses(kind):
    for child in kind.__subclasses__():
        if not child.__module__.startswith(("tests.", "sumlab_study_", "theirs.")):
            yield child
            yield from subclasses(child)


def spell_defaults(kind):
    for field in dataclasses.fields(kind):
        made = field.default_factory is not dataclasses.MISSING
        value = field.default_factory() if made else field.default
        value = field.metadata.get("formerly", value)
        if isinstance(value, Config) and value == type(value)():
            yield f"{field.name}={type(value).__name__}"
        elif value is not dataclasses.MISSING:
            yield f"{field.name}={value!r}"


def test_a_stored_record_that_lacks_a_field_means_what_it_did():
    for study in STUDIES.values():  # Planning loads every stage's config.
        plan(study, Setup(scale="test"))
    for name in system_names():
        find_system(name)
    found = {kind.__name__: " ".join(spell_defaults(kind)) for kind in subclasses(Config)}
    assert found == IMPLIED
