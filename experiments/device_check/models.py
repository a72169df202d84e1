"""The small models that the check compares: one of every trainable system, from its recipe."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from pegasus_gsg.hugging_face.architecture import FORMS
from sumlab.base.example import Example
from sumlab.data.dataset import SYNTHETIC, SYNTHETIC_QUESTIONS
from sumlab.data.sources import open_dataset
from sumlab.runs.stage import check_stages, configure, lineage
from sumlab.runs.train import Train

from ..recipes import RECIPES, templates

BATCH = 16
_SEARCHED = 32  # Examples that each model summarizes.

_WRITING = {"training.source_length": 128, "training.target_length": 48, "vocab.size": 400}
# A random model would repeat one token. Each further one is a chance for two beams to tie.
_WRITING |= {"search.no_repeat_ngram": 1, "search.max_length": 5}
# cuDNN's attention takes only heads whose size is a multiple of 8.
_TRANSFORMER = _WRITING | {"model.dim": 32, "model.feedforward_dim": 64, "vocab.kind": "bpe"}
_TRANSFORMER |= {"vocab.size": 900}
_FUSED = _TRANSFORMER | {"model.attention_dropout": 0}  # Else training does not use cuDNN.
_ENCODER = {"encoder.dim": 32, "encoder.vocab.size": 600}
_RECURRENT = _WRITING | {"model.embedding_dim": 16, "model.hidden_dim": 16}


def _form(family: Any) -> dict[str, Any]:
    return {f"model.{name}": value for name, value in FORMS[family].items()}


BART = _form("bart") | {
    "model.learned_positions": 1024,
    "model.start_vector": "token_embedding",
    "model.scale_embedding": False,
    "model.activation": "gelu",
    "model.attention_bias": True,
    "model.logits_bias": True,
    "model.attention_dropout": 0,
}
_T5 = _form("t5") | {"model.relative_buckets": 8, "model.gated_feedforward": True}


def _capsule(scale: str, data: str) -> Train:
    stages = lineage(RECIPES["dpp"](scale, data))
    return next(stage for stage in stages if isinstance(stage, Train))


class Model(NamedTuple):
    recipe: Callable[[str, str], Train]
    settings: dict[str, Any]  # How it differs from the recipe's `test` scale.
    data: str = SYNTHETIC
    summarizes: bool = True
    split: bool = False  # Whether several devices also run it with its weights split among them.

    def stage(self) -> Train:
        sizes = {"training.batch_size": BATCH, "search.batch_size": _SEARCHED}
        stage = configure(self.recipe("test", self.data), sizes | self.settings)
        check_stages([stage], self.settings)
        return stage

    def examples(self) -> list[Example]:
        """Articles are cut to many lengths, so that most rows of a batch have padding."""
        examples = list(open_dataset(self.data).examples("validation", _SEARCHED))
        for index, example in enumerate(examples if self.data == SYNTHETIC else ()):
            text = " ".join(example.text.split()[: 30 + 3 * index])
            examples[index] = dataclasses.replace(example, documents=(text,))
        return examples


MODELS = {
    "pointer": Model(RECIPES["pointer_coverage"], _RECURRENT, split=True),
    "pegasus": Model(
        RECIPES["pegasus_finetune"], _TRANSFORMER | {"training.microbatches": 2}, split=True
    ),
    "bart": Model(
        RECIPES["pegasus_finetune"],
        _TRANSFORMER | BART | {"training.rematerialize": True},
        split=True,
    ),
    "t5": Model(RECIPES["pegasus_finetune"], _FUSED | _T5),
    "pegasus_pointer": Model(
        RECIPES["pegasus_pointer"], _FUSED | {"model.rotary": True, "model.shifted_heads": 1}
    ),
    "bertext": Model(RECIPES["bertext"], _ENCODER | {"model.dim": 32}),
    "matchsum": Model(RECIPES["matchsum"], _ENCODER),
    "strass": Model(RECIPES["strass"], _ENCODER),
    "capsule": Model(_capsule, {}, summarizes=False),
    "dpp": Model(RECIPES["dpp_cosine"], {}),
    "qfe": Model(
        RECIPES["qfe"],
        {"model.dim": 8, "model.embedding_dim": 8, "model.character_filters": 4},
        SYNTHETIC_QUESTIONS,
    ),
    "unified": Model(RECIPES["unified"], _RECURRENT),
    "re3sum": Model(RECIPES["re3sum"], _RECURRENT),
    # With only a few matches, all of them would be perfect, and templates would tie.
    "reranker": Model(templates.reranker, {"training.source_length": 128, "model.matches": 32}),
    "biset": Model(RECIPES["biset"], _RECURRENT),
}
