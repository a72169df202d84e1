"""A tiny pointer-generator, and a batch that holds its awkward cases."""

from pgen_jax.config import PointerGeneratorConfig, PointerGeneratorSystem
from sumlab.base.config import override
from sumlab.base.example import Example
from sumlab.nn.batch import Shape
from sumlab.text.word_vocab import WordTokenizer

TOKENIZER = WordTokenizer(["the", "cat", "dog", "saw", "ran", "."])
SYSTEM = PointerGeneratorSystem(
    model=PointerGeneratorConfig(embedding_dim=5, hidden_dim=4, attention_dim=6)
)
PAIRS = [
    ("zed saw the cat zed saw quux", "zed saw quux zed"),  # Repeated words, known and unknown.
    ("the dog ran", "yak ran"),  # "yak" is nowhere.
    ("ann saw bob . the cat saw ann . cyd ran", "bob saw cyd . ann ran the dog"),  # Both are cut.
    ("eve", "eve"),
]
SHAPE = Shape(rows=5, source_length=8, target_length=6)  # The last row is filler.


def make_task(settings=None):
    return override(SYSTEM, settings or {}).task(TOKENIZER)


def example(article, summary=""):
    return Example(id=article, documents=(article,), references=(summary,))


def make_batch(task, pairs=PAIRS, shape=SHAPE):
    return task.collate([task.featurize(example(*pair)) for pair in pairs], shape)
