"""The stage that summarizes a split."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from sumlab.base.config import Config, flatten, keyed_values, override_known, to_dict
from sumlab.base.errors import InputError
from sumlab.base.example import Example
from sumlab.base.files import hash_files
from sumlab.base.formats import write_record
from sumlab.data import layout
from sumlab.data.dataset import Dataset, check_unseen, draw
from sumlab.decoding.resume import write_summaries
from sumlab.decoding.summarizer import Summarizer, Summary
from sumlab.metrics.prediction_files import read_predictions
from sumlab.metrics.rouge import RougeConfig
from sumlab.runs.documents import Reading
from sumlab.runs.given import Given
from sumlab.runs.stage import SEED, Values, code_behind, digest
from sumlab.runs.train import Train
from sumlab.runs.workspace import Workspace
from sumlab.runtime import hosts, memo
from sumlab.systems.models import open_summarizer
from sumlab.systems.system import Baseline, Trainable, check_search, name_of
from sumlab.text.keywords import keywords

PREDICTIONS = "predictions.jsonl"
SPEED = "speed.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(Config):
    split: Literal["train", "validation", "test"] = "test"  # The split to summarize and score.
    # Score so many examples, drawn at random and the same for every system.
    limit: int | None = None
    sample: int | None = None  # The same as `limit`. If both are given, the lower holds.
    sample_seed: int = 0  # Seeds that draw.
    timed: bool = False  # Record the speed, without the vectors that earlier stages left in memory.

    def validate(self) -> None:
        self.require_at_least(1, "limit", "sample")

    @property
    def count(self) -> int | None:
        return min(filter(None, [self.limit, self.sample]), default=None)

    def examples(self, dataset: Dataset) -> Iterator[Example]:
        if self.count and self.sample_seed:
            return draw(dataset.examples(self.split), self.count, self.sample_seed)
        return dataset.sample(self.split, self.count)

    def notes(self) -> Iterator[str]:
        if self.count:
            yield (
                f"Scored on a random sample of at most {self.count:,} examples, "
                f"the same for every system (predict.sample_seed={self.sample_seed})."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predict(Reading):
    """Decodes with the `search` section of its model's config."""

    kind: ClassVar[str] = "predict"
    version: ClassVar[int] = 2

    name: str = "predict"
    config: PredictConfig
    model: Train | Given | Baseline

    def __post_init__(self) -> None:
        if self.documents:  # Only the rows that are summarized need making.
            part = dataclasses.replace(self.config, limit=None, sample=self.config.count)
            object.__setattr__(self, "documents", self.documents.limited_to(part))

    @property
    def oracle(self) -> bool:
        """Whether the system is shown the references."""
        if isinstance(self.model, Baseline):
            return self.model.summarizer().oracle
        return _system(self.model).oracle

    @property
    def on_devices(self) -> bool:
        return not isinstance(self.model, Baseline)

    def settings(self, values: Values = keyed_values) -> dict[str, Any]:
        if not isinstance(self.model, Baseline):
            return {"search": values(self.model.config.search), **values(self.config)}
        system = f"{_name(self.model)}@{self.model.version}"
        # A user's baseline may have a field such as `limit`, which must not hide behind ours.
        taken, whole = {"system", *keyed_values(self.config)}, keyed_values(self.model)
        own = {name: value for name, value in values(self.model).items() if name not in taken}
        own |= {f"baseline.{name}": value for name, value in whole.items() if name in taken}
        return {"system": system, **own, **values(self.config)}

    def paths(self) -> list[str]:
        own = flatten(self.model) if isinstance(self.model, Baseline) else {}
        return [*super().paths(), *filter(self._reaches_baseline, own)]

    def _reaches_baseline(self, path: str) -> bool:
        """A bare name reaches only a user's own baseline, and only if no other stage here has it.

        The labels of ours, such as lead-3, stand for those settings.
        """
        if "." in path or not code_behind(self.model):
            return "." in path
        return path not in flatten(self.config) | flatten(RougeConfig())

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        stage = super().with_settings(settings)
        if not isinstance(self.model, Baseline):
            return stage
        changes = {path: value for path, value in settings.items() if self._reaches_baseline(path)}
        if SEED in settings:
            changes["seed"] = settings[SEED]
        return dataclasses.replace(stage, model=override_known(self.model, changes))

    def check_memory(self) -> None:
        if not isinstance(self.model, Baseline):
            check_search(system := _system(self.model))
            if getattr(system.search, "keywords", 0):
                keywords("")  # It needs an extra, which is better missed now than after training.

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        dataset = workspace.dataset(self.data)
        if isinstance(self.model, Train) and self.model.data == self.data:
            check_unseen(dataset, self.config.split)
        return {self.config.split: dataset.fingerprint(self.config.split)}

    def run(self, folder: Path, workspace: Workspace) -> None:
        def load() -> Summarizer:
            if isinstance(self.model, Baseline):
                return self.model.summarizer()
            return open_summarizer(workspace.folder(self.model), _system(self.model))

        if hosts.from_leader((folder / PREDICTIONS).exists):
            return  # An earlier attempt died while tidying up.
        dataset, config = self.dataset(workspace), self.config
        # The folder's key covers all else, but settings such as the batch size are not in it.
        unkeyed = self.model if isinstance(self.model, Baseline) else self.model.config.search
        total = dataset.count_examples(config.split, config.count)
        with memo.set_aside() if config.timed else contextlib.nullcontext():
            speed = write_summaries(
                folder / PREDICTIONS,
                load,
                lambda: config.examples(dataset),
                made_from=digest(to_dict(unkeyed)),
                total=total,
                originals=config.examples(self.source(workspace)) if self.documents else None,
            )
        if config.timed and speed and hosts.is_leader():
            write_record(folder / SPEED, {"summaries_per_second": float(f"{speed:.3g}")})


def _system(model: Train | Given) -> Trainable:
    return model.config if isinstance(model, Train) else model.system()


def _name(baseline: Baseline) -> str:
    """A user's own baseline needs no entry point, since nothing loads it by name."""
    try:
        return name_of(baseline)
    except InputError:
        return type(baseline).__qualname__


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReleasedOutputs(Baseline, Summarizer):
    """Summaries that others have released, looked up by id, so that they are scored as ours are."""

    path: str  # Under --data_dir, in any form that `sumlab score --predictions` takes.

    def summarizer(self) -> Summarizer:
        return self

    def generate(self, examples: Iterable[Example]) -> Iterator[Summary]:
        listing = read_predictions(Path(self.path))
        texts = {key: row.text for key, row in zip(listing.ids or (), listing.items, strict=False)}
        for example in examples:
            if example.id not in texts:
                raise InputError(
                    f"{self.path} has no summary for id {example.id!r}. Give its rows the ids of "
                    "the data, or move it away to run the study without it."
                )
            yield Summary(id=example.id, text=texts[example.id])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Released(Predict):
    """A study leaves it out, with a note, if its files are not at hand."""

    model: ReleasedOutputs

    def place(self, workspace: Workspace) -> Path | None:
        return workspace.local(self.model.path)

    def fingerprints(self, workspace: Workspace) -> dict[str, str]:
        place = self.place(workspace)
        assert place is not None
        files = sorted(layout.walk(place)) if place.is_dir() else [place]
        return super().fingerprints(workspace) | {"outputs": hash_files(files)}

    def run(self, folder: Path, workspace: Workspace) -> None:
        found = ReleasedOutputs(path=str(self.place(workspace)))
        Predict.run(dataclasses.replace(self, model=found), folder, workspace)
