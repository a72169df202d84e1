"""The stage that brings an encoder into a workdir, and the training that has it as a part."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar

from sumlab.base.config import keyed_values
from sumlab.base.errors import InputError
from sumlab.data.dataset import training_split
from sumlab.runs.documents import Reading
from sumlab.runs.stage import Values
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace
from sumlab.text.subwords import SHIFT
from sumlab.text.vocab import build_tokenizer
from sumlab_zoo.encoder.config import KNOWN, Architecture, EncoderConfig, EncoderSize
from sumlab_zoo.encoder.hugging_face import Checkpoint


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
        """None for a model that would have to be opened."""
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
