"""Fits stages to their data, each by its own `rule`, and leaves alone what has been given.

A rule is a function from a stage and the `Profile` of its data to settings. The stage that it sees
has the user's and the study's settings, and parents that are sized already. A vocabulary is a
stage with a rule of its own, so that all the models which share it get the same one.
"""

import dataclasses
import functools
import glob
import heapq
import itertools
import logging
import math
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sumlab.base.config import flatten, override
from sumlab.base.example import Example
from sumlab.base.files import user_path
from sumlab.data.cache import CachedDataset
from sumlab.data.dataset import Dataset, training_split
from sumlab.data.derived import is_generated, sources_of
from sumlab.data.prepared import PreparedCorpus
from sumlab.runs.estimates import vocab_size
from sumlab.runs.stage import Stage, StageT, lineage
from sumlab.runs.train import Train
from sumlab.runs.vocab import Vocab
from sumlab.runs.workspace import Workspace
from sumlab.systems.models import OwnModel, open_model
from sumlab.text.rouge_tokens import unicode_tokens
from sumlab.text.sentences import split_sentences
from sumlab.text.subwords import SHIFT, SubwordTokenizer
from sumlab.text.tokenizer import Subwords, Tokenizer
from sumlab.text.vocab import VocabConfig, load_tokenizer
from sumlab.text.words import tokenize

logger = logging.getLogger(__name__)

_ROWS = 500
_FIRST_ROWS = 200_000  # Of a longer split, the rest is neither sampled nor counted.
_HEAD = 3000  # Characters of a text that are tokenized. The rest counts at their rate.
_SEARCHED = 30_000  # Characters of a document in which its summary's bigrams are looked up.
_SPLIT_ROWS = 100  # Rows whose sentences are found, which is slow.
_TRIAL_CHARACTERS = 600_000
_SHORTEST, _LONGEST = "search.min_length", "search.max_length"


@dataclasses.dataclass(frozen=True)
class Lengths:
    """The sorted lengths of a sample's texts. Without any it is false, and every figure is 0."""

    values: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.values)

    def quantile(self, share: float) -> int:
        """The shortest length that this share of the texts stay within."""
        return self.values[max(0, math.ceil(share * len(self.values)) - 1)] if self else 0

    def mean(self) -> float:
        return sum(self.values) / max(1, len(self.values))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Profile:
    """What a seeded sample of a dataset's training rows says about them all.

    Words are ROUGE's, so in Chinese each character is one.
    Tokens are those of the stage's tokenizer, with the end token. For a stage that has no
    tokenizer, such as a vocabulary, they are words.
    """

    examples: int  # Training rows, within `training.max_examples`; at most 200,000.
    words: int  # In those rows' documents and summaries together.
    distinct_words: int  # In the sample, so the data has at least as many.
    source: Lengths  # In tokens.
    target: Lengths  # Of the references, in tokens.
    summary_words: Lengths
    sentence_words: float  # The mean of the documents' sentences.
    extractive: float  # The share of the references' bigrams that are in their documents, 0 to 1.
    vocab_size: int = 0  # The number of ids, as `Trainable.cost` takes it, or 0 if not known.


@dataclasses.dataclass(frozen=True)
class Sample:
    rows: tuple[Example, ...]  # Those with a document, in random order.
    examples: int  # The number of training rows that they were drawn from.

    @classmethod
    def of(cls, dataset: Dataset) -> "Sample":
        """Rows are drawn by position, so that a cache need not be read through."""
        split = training_split(dataset)
        if isinstance(dataset, CachedDataset):
            store = dataset.store(split)
            count = min(len(store), _FIRST_ROWS)
            rows = [store[index] for index in heapq.nsmallest(_ROWS, range(count), key=_lot)]
        else:
            positions = itertools.count()
            numbered = zip(dataset.examples(split, _FIRST_ROWS), positions, strict=False)
            rows = [row for row, _ in heapq.nsmallest(_ROWS, numbered, lambda p: _lot(p[1]))]
            count = next(positions)
        return cls(tuple(row for row in rows if row.text.strip()), count)

    def texts(self, characters: int) -> list[str]:
        """The beginnings of documents and references, up to about so many characters."""
        found, left = [], characters
        for text in self._texts():
            if left <= 0:
                break
            found.append(text[:_HEAD])
            left -= len(found[-1])
        return found

    def is_whole(self, characters: int) -> bool:
        """Whether `texts` is all the text that the data has."""
        return self.examples <= _ROWS and self.texts(characters) == list(self._texts())

    def in_tokens(self, count: Callable[[str], int]) -> Profile:
        return dataclasses.replace(
            self.in_words,
            source=_lengths([row.text for row in self.rows], count),
            target=_lengths([row.reference for row in self.rows], count),
        )

    @functools.cached_property
    def in_words(self) -> Profile:
        def count(text: str) -> int:
            return len(unicode_tokens(text))

        source = _lengths([row.text for row in self.rows], count)
        target = _lengths([row.reference for row in self.rows], count)
        heads = [row.text[:_HEAD] for row in self.rows[:_SPLIT_ROWS]]
        sentences = [sentence for head in heads for sentence in split_sentences(head)]
        return Profile(
            examples=self.examples,
            words=self.examples * (sum(source.values) + sum(target.values)) // len(self.rows),
            distinct_words=len({w for text in self._texts() for w in unicode_tokens(text[:_HEAD])}),
            source=source,
            target=target,
            summary_words=target,
            sentence_words=_lengths(sentences, count).mean(),
            extractive=self._extractive(),
        )

    def _texts(self) -> Iterator[str]:
        return (text for row in self.rows for text in (*row.documents, *row.references))

    def _extractive(self) -> float:
        found = total = 0
        for row in self.rows:
            if bigrams := list(itertools.pairwise(unicode_tokens(row.reference[:_HEAD]))):
                document = set(itertools.pairwise(unicode_tokens(row.text[:_SEARCHED])))
                found += sum(bigram in document for bigram in bigrams)
                total += len(bigrams)
        return found / max(1, total)


def _lot(position: int) -> int:
    return zlib.crc32(b"%d" % (position * 2_654_435_761))


def _lengths(texts: Sequence[str], count: Callable[[str], int]) -> Lengths:
    lengths = (round(count(text[:_HEAD]) * max(1, len(text) / _HEAD)) for text in texts if text)
    return Lengths(tuple(sorted(lengths)))


def adjusted(stage: StageT, settings: Mapping[str, Any]) -> StageT:
    """The stage with those of the settings that have not been given.

    A rule can call this to learn which lengths hold, before it works out the steps.
    """
    free = {path: value for path, value in settings.items() if path not in stage.given}
    after = flatten(stage.config) | free
    if _SHORTEST in after and after[_SHORTEST] >= after[_LONGEST]:
        if _SHORTEST in stage.given:
            free.pop(_LONGEST)
        else:
            free[_SHORTEST] = after[_LONGEST] // 2
    return dataclasses.replace(stage, config=override(stage.config, free))


def announce(results: Iterable[Stage]) -> None:
    """Says what the data has decided, once for stages that agree."""
    for line in dict.fromkeys(stage.sizes for result in results for stage in lineage(result)):
        if line:
            logger.info("%s", line)


class _OutOfReachError(Exception):
    """Raised where a dry run would have to download something."""


class Sizer:
    """Measures each dataset once. If `dry`, it writes nothing, and reads only what is here."""

    def __init__(self, workspace: Workspace, *, dry: bool = False) -> None:
        self._workspace, self._dry = workspace, dry
        self._sample = functools.cache(self._draw)
        self._trial = functools.cache(self._learn)
        self._tokenizer_of = functools.cache(self._read_tokenizer)
        self._profile_of = functools.cache(self._measure)

    def __call__(self, stage: StageT) -> StageT:
        """The stage and its ancestors, sized. Their rules are removed, so this happens once."""
        parents = {role: self(parent) for role, parent in stage.parents.items()}
        stage = dataclasses.replace(stage, **parents)  # type: ignore[arg-type]
        if stage.rule is None:
            return stage
        try:
            profile = self.profile(stage)
        except _OutOfReachError as error:
            note = f"A dry run fetches nothing, so these sizes are not yet fitted to {error}."
            return dataclasses.replace(stage, rule=None, sizes=note)
        if profile is None:
            return dataclasses.replace(stage, rule=None)
        settings = stage.rule(stage, profile)
        if isinstance(stage, Vocab):
            settings = self._fillable(stage, settings)
        stage = adjusted(stage, settings)
        stage.check()
        return dataclasses.replace(stage, rule=None, sizes=self._describe(stage, profile, settings))

    def can_read(self, spec: str) -> bool:
        return not self._dry or all(map(self._is_here, sources_of(spec)))

    def profile(self, stage: Stage) -> Profile | None:
        """None if there is no text to measure. If the stage needs text, it says so when it runs."""
        specs = stage.sources if isinstance(stage, Vocab) else (stage.data,)
        if not all(self._sample(spec).rows for spec in specs):
            return None
        if not isinstance(stage, Train):
            each = [self._sample(spec).in_words for spec in specs]
            return dataclasses.replace(  # The first source's lengths, and all the sources' text.
                each[0],
                examples=sum(one.examples for one in each),
                words=sum(one.words for one in each),
                distinct_words=max(one.distinct_words for one in each),
            )
        origin = stage
        while isinstance(origin.init, Train):
            origin = origin.init
        profile = self._profile_of(stage.data, self._counter(origin))
        examples = min(profile.examples, stage.config.training.max_examples or profile.examples)
        words, ids = profile.words * examples // profile.examples, vocab_size(stage) or 0
        return dataclasses.replace(profile, examples=examples, words=words, vocab_size=ids)

    def _is_here(self, spec: str) -> bool:
        path = str(user_path(spec))
        here = os.path.exists(path) or any(glob.iglob(path, recursive=True))  # noqa: PTH110, PTH207
        here = here or self._workspace.local(spec) is not None
        return here or is_generated(spec) or self._workspace.is_local(spec)

    def _draw(self, spec: str) -> Sample:
        if not self.can_read(spec):
            raise _OutOfReachError(spec)
        dataset = self._workspace.source(spec) if self._dry else self._workspace.dataset(spec)
        return Sample((), 0) if isinstance(dataset, PreparedCorpus) else Sample.of(dataset)

    def _measure(self, spec: str, tokenizer: Subwords | None) -> Profile:
        encode = tokenizer.encode if tokenizer else tokenize
        added = 1 + (len(tokenizer.prefix_ids) if tokenizer else 0)  # With the end token.
        return self._sample(spec).in_tokens(lambda text: len(encode(text)) + added)

    def _counter(self, first: Train) -> Subwords | None:
        """The tokenizer that a chain of trainings will use, or a trial of it. None means words."""
        tokenizer: Tokenizer | None = None
        if isinstance(first.init, Path):
            tokenizer = self._tokenizer_of(first.init)
        elif (vocab := first.vocab) and vocab.config.kind != "word":
            if all(self._sample(spec).rows for spec in vocab.sources):
                tokenizer = self._trial(vocab.sources, _flexible(vocab.config))
            elif isinstance(corpus := self._workspace.source(vocab.data), PreparedCorpus):
                tokenizer = self._tokenizer_of(corpus.folder)
        return tokenizer if isinstance(tokenizer, Subwords) else None

    def _read_tokenizer(self, model: Path) -> Tokenizer:
        """Reads another library's weights only if its importer has no `tokenizer` method."""
        if isinstance(stored := open_model(model), OwnModel):
            return load_tokenizer(model)
        if hasattr(stored, "tokenizer"):
            return stored.tokenizer()
        if self._dry:
            raise _OutOfReachError(f"the tokenizer of {model}")
        return stored.read()[0]

    def _learn(self, specs: tuple[str, ...], config: VocabConfig) -> SubwordTokenizer:
        """A trial of the vocabulary: the same settings, on a sample of its text."""
        share = _TRIAL_CHARACTERS // len(specs)
        texts = [text for spec in specs for text in self._sample(spec).texts(share)]
        return SubwordTokenizer.train(
            texts, config.size, algorithm=config.kind, lowercase=config.lowercase, flexible=True
        )

    def _fillable(self, stage: Vocab, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """A sample cannot tell for sure what the whole text fills, so the size stays flexible."""
        if stage.config.file is not None:
            return {}
        config = adjusted(stage, settings).config
        if config.kind == "word" or "size" in stage.given:
            return settings
        filled = self._trial(stage.sources, _flexible(config)).size - SHIFT
        share = _TRIAL_CHARACTERS // len(stage.sources)
        exact = all(self._sample(spec).is_whole(share) for spec in stage.sources)
        return {**settings, "size": filled if exact else max(filled, config.size), "flexible": True}

    def _describe(self, stage: Stage, profile: Profile, settings: Mapping[str, Any]) -> str:
        values = flatten(stage.config)
        chosen = [
            f"{path}={values[path]}" + " (as given)" * (path in stage.given)
            for path in settings
            if not path.endswith("flexible")
        ]
        specs = stage.sources if isinstance(stage, Vocab) else (stage.data,)
        name = " and ".join(self._workspace.source(spec).name for spec in specs)
        facts = f"about {float(f'{profile.words:.2g}'):,.0f} words"
        if isinstance(stage, Train):
            facts = f"{profile.examples:,} examples; median source {profile.source.quantile(0.5):,}"
            facts += f" and summary {profile.target.quantile(0.5):,}" * bool(profile.target)
            facts += " tokens"
        return f"Sized {stage.name} for {name} ({facts}): {', '.join(chosen)}" * bool(chosen)


def _flexible(config: VocabConfig) -> VocabConfig:
    return dataclasses.replace(config, flexible=True)
