"""The stage that brings an encoder into a workdir, from a Hugging Face checkpoint or at random.

Studies import this file while they plan, so it loads JAX only when weights are read.
"""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pegasus_gsg.hugging_face.files import CONFIG, Files, hub_files, read_tensors, weight_files
from pegasus_gsg.hugging_face.vocabulary import SPEC
from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.base.files import user_path
from sumlab.data.dataset import training_split
from sumlab.runs.documents import Reading
from sumlab.runs.stage import Values
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace
from sumlab.text.ported import PortedTokenizer, Roles, tokens_by_id
from sumlab.text.subwords import SHIFT
from sumlab.text.vocab import build_tokenizer
from sumlab_zoo.encoder.config import KNOWN, Architecture, EncoderConfig, EncoderSize

_HUB_NAME = re.compile(r"(?:hf:)?(\w[\w.-]*/\w[\w.-]*)", re.ASCII)
_SPECIAL_TOKENS = {
    "bert": ("[PAD]", "[CLS]", "[SEP]", "[UNK]"),
    "roberta": ("<pad>", "<s>", "</s>", "<unk>"),
}
_FIELDS = {
    "num_hidden_layers": "layers",
    "hidden_size": "dim",
    "intermediate_size": "feedforward_dim",
    "num_attention_heads": "heads",
    "max_position_embeddings": "positions",
    "type_vocab_size": "segments",
    "hidden_act": "activation",
    "layer_norm_eps": "layer_norm_epsilon",
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
}
_ACTIVATIONS = {"gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "swish": "silu"}
_PLAIN_ENCODER = {"position_embedding_type": "absolute", "is_decoder": False}
# Applied in order to one of our names, they give theirs.
_RENAMES = {
    r"^(word|position)s$": r"embeddings.\1_embeddings.weight",
    r"^segments$": "embeddings.token_type_embeddings.weight",
    r"^norm": "embeddings.LayerNorm",
    r"^layers": "encoder.layer",
    r"self_attention\.output": "attention.output.dense",
    r"self_attention": "attention.self",
    r"self_norm": "attention.output.LayerNorm",
    r"feedforward\.expand": "intermediate.dense",
    r"feedforward\.shrink": "output.dense",
    r"feedforward\.norm": "output.LayerNorm",
    r"(kernel|scale)$": "weight",
}
_OLD_NAMES = {r"^(bert|roberta)\.": "", r"\.gamma$": ".weight", r"\.beta$": ".bias"}
# Heads for other tasks, and buffers that hold only 0, 1, 2...
_UNUSED = re.compile(r"(pooler|cls|lm_head|classifier|qa_outputs)\.|embeddings\.\w+_ids$")
_HEADS = {
    "bert": ("pooler.dense", "classifier"),
    "roberta": ("classifier.dense", "classifier.out_proj"),
}
_LAYER = re.compile(r"encoder\.layer\.(\d+)\.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderStage(Reading):
    """Its folder is what `Encoder` opens. Only a random encoder reads `data`."""

    kind: ClassVar[str] = "encoder"

    name: str = "encoder"
    config: EncoderConfig

    @property
    def learns(self) -> bool:
        return not self.config.name

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        unused = ("dim", "heads", "vocab") if self.config.name else ()
        return {
            name: value for name, value in super().settings(values).items() if name not in unused
        }

    def check(self) -> None:
        if not self.config.name and self.config.vocab.kind == "word":
            raise InputError(
                "A random encoder needs subwords. Set encoder.vocab.kind=bpe and "
                "encoder.vocab.size, or give encoder.name."
            )

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        if self.config.name:
            return {"checkpoint": Checkpoint(self.config.name).fingerprint()}
        dataset = self.source(workspace)
        return {"train": dataset.fingerprint(training_split(dataset))}

    def run(self, folder: Path, workspace: Workspace) -> None:
        from sumlab_zoo.encoder.encoder import save_encoder

        config = self.config
        if config.name:
            save_encoder(folder, *Checkpoint(config.name).read(config.layers))
            return
        dataset = self.source(workspace)
        tokenizer = build_tokenizer(config.vocab, dataset.examples(training_split(dataset)))
        save_encoder(folder, self._random_shape(), tokenizer)

    def size(self) -> EncoderSize | None:
        """The size, or None if only the checkpoint itself could tell."""
        config = self.config
        if not config.name:
            return EncoderSize(self._random_shape(), config.vocab.size + SHIFT)
        if not (known := KNOWN.get(config.name)):
            return None
        layers = config.layers or known.shape.layers
        return known._replace(shape=dataclasses.replace(known.shape, layers=layers))

    def _random_shape(self) -> Architecture:
        return Architecture(
            layers=self.config.layers or 1,
            dim=self.config.dim,
            feedforward_dim=2 * self.config.dim,
            heads=self.config.heads,
            dropout=0,
            attention_dropout=0,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderTrain(Train):
    encoder: EncoderStage | None = None  # With `init`, that model's by default.


class Checkpoint:
    """A BERT or RoBERTa checkpoint, in a folder or on the Hub. `section` has named it."""

    def __init__(self, name: str, section: str = "encoder", field: str = "name") -> None:
        self._section = section
        if (user_path(name) / CONFIG).is_file():
            self._files = Files(user_path(name))
        elif (found := _HUB_NAME.fullmatch(name)) and not user_path(name).parent.exists():
            self._files = hub_files(found[1])
        else:
            raise InputError(
                f"{section}.{field}={name} is neither a folder with a {CONFIG} nor a Hugging Face "
                "name. Give one such as google-bert/bert-base-uncased."
            )
        self._config = self._files.json(CONFIG)
        self.family = str(self._config.get("model_type"))
        if self.family not in _SPECIAL_TOKENS:
            raise InputError(
                f"{name} has model_type {self.family!r}. Give a bert or roberta as the encoder."
            )

    def fingerprint(self) -> str:
        return self._files.fingerprint([CONFIG, SPEC, *weight_files(self._files)])

    def read(
        self, layers: int | None = None
    ) -> tuple[Architecture, PortedTokenizer, dict[str, np.ndarray]]:
        """The encoder, or only its first `layers` layers."""
        shape, tokenizer = self.describe(layers)
        with self._importing():
            return shape, tokenizer, self._weights(shape, tokenizer.size)

    def describe(self, layers: int | None = None) -> tuple[Architecture, PortedTokenizer]:
        """All but the weights, which are not fetched."""
        with self._importing():
            return self._architecture(layers), self._tokenizer()

    def labels(self) -> list[str]:
        """The names of a classifier's outputs, in lowercase."""
        with self._importing():
            named = self._config.get("id2label", {})
            return [named[str(index)].lower() for index in range(len(named))]

    def head(self) -> list[np.ndarray]:
        """The weight and the bias of a classifier's hidden layer, and then those of its output."""
        names = [f"{part}.{kind}" for part in _HEADS[self.family] for kind in ("weight", "bias")]
        with self._importing():
            tensors = ((_renamed(key, _OLD_NAMES), x) for key, x in read_tensors(self._files))
            found = {name: tensor.astype(np.float32) for name, tensor in tensors if name in names}
            if lacking := [name for name in names if name not in found]:
                raise InputError(f"It lacks {lacking[0]}. Give a sequence classifier.")
        return [found[name] for name in names]

    @contextlib.contextmanager
    def _importing(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"Cannot import {self._files.name}. {error}") from error
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"The files of {self._files.name} are not as expected ({error!r}). "
                "Fetch them again."
            ) from error

    @property
    def _skipped_positions(self) -> int:
        """RoBERTa numbers positions from the one after its padding id."""
        return self._config.get("pad_token_id", 1) + 1 if self.family == "roberta" else 0

    def _architecture(self, layers: int | None) -> Architecture:
        for key, value in _PLAIN_ENCODER.items():
            if self._config.get(key, value) != value:
                raise InputError(f"It has {key}={self._config[key]}, and sumlab only {value}.")
        fields: dict[str, Any] = vars(Architecture()) | {
            ours: self._config[theirs] for theirs, ours in _FIELDS.items() if theirs in self._config
        }
        if layers and layers > fields["layers"]:
            raise InputError(
                f"It has {fields['layers']} layers, not {layers}. Lower {self._section}.layers."
            )
        fields["layers"] = layers or fields["layers"]
        fields["positions"] -= self._skipped_positions
        fields["activation"] = _ACTIVATIONS.get(fields["activation"], fields["activation"])
        return Architecture(**fields)

    def _tokenizer(self) -> PortedTokenizer:
        if not (spec := self._files.json(SPEC)):
            raise InputError(f"It has no {SPEC}. Save its tokenizer again with transformers.")
        ids = {token: id_ for id_, token in tokens_by_id(spec).items()}
        pad, start, end, unknown = (ids[token] for token in _SPECIAL_TOKENS[self.family])
        roles = Roles(
            self._config["vocab_size"], pad, start, end, unknown, unknown, unknown, [start]
        )
        tokenizer = PortedTokenizer(spec, roles)
        tokenizer.decode(tokenizer.encode("A test."))  # Refuses ids that the model lacks.
        return tokenizer

    def _weights(self, shape: Architecture, vocab_size: int) -> dict[str, np.ndarray]:
        """Every tensor is mapped, or known to be unused, or named in an error."""
        import jax.numpy as jnp

        from sumlab.nn.weights import Blueprint
        from sumlab_zoo.encoder.encoder import Bert

        blueprint = Blueprint(lambda rngs: Bert(shape, vocab_size, rngs=rngs))
        ours = {_renamed(name, _RENAMES): name for name in blueprint.shapes}
        dropped = range(shape.layers, self._config.get("num_hidden_layers", Architecture.layers))
        weights = {}
        for key, tensor in read_tensors(self._files):
            short = _renamed(key, _OLD_NAMES)
            if _UNUSED.match(short) or (
                (layer := _LAYER.match(short)) and int(layer[1]) in dropped
            ):
                continue
            if (name := ours.pop(short, None)) is None:
                raise InputError(f"{key} has no place in the model that {CONFIG} describes.")
            if not jnp.issubdtype(tensor.dtype, jnp.floating):
                raise InputError(
                    f"{key} holds {tensor.dtype}. Give weights that are not quantized."
                )
            value = tensor[self._skipped_positions :] if name == "positions" else tensor
            weights[name] = (value.T if name.endswith("kernel") else value).astype(np.float32)
            if weights[name].shape != blueprint.shapes[name]:
                raise InputError(f"{key} has shape {tensor.shape}, which {CONFIG} does not imply.")
        if ours:
            raise InputError(f"It lacks {next(iter(ours))}. Give a complete checkpoint.")
        return weights


def _renamed(name: str, renames: dict[str, str]) -> str:
    for pattern, replacement in renames.items():
        name = re.sub(pattern, replacement, name)
    return name
