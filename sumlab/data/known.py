"""The datasets known by name: where each lives, what its fields are and how it is split."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Literal

from sumlab.base.errors import InputError
from sumlab.data.dataset import SPLIT_NAMES

_HUB_SPEC = re.compile(r"([\w.-]+(?:/[\w.-]+)?)(?:/([^@]+?))?/?(?:@(\S+))?")
# NAMESPACE:NAME does not match, since for that TFDS would consult an online registry.
_TFDS_SPEC = re.compile(r"(\w+)(?:/(\w[\w.=+-]*))?(?::((?:\d+|\*)(?:\.(?:\d+|\*)){2}))?")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Known:
    name: str
    title: str
    tfds: str  # NAME or NAME/CONFIG.
    hub: str | None = None  # OWNER/NAME or OWNER/NAME/CONFIG.
    prefer_hub: bool = False  # The authors' repository holds all of it.
    manual: bool = False  # TFDS cannot fetch or build it unaided.
    document: str = "document"
    summary: str | None = "summary"
    id: str | None = None
    separator: str | None = None  # Between the documents of one example.
    # How a stored summary marks its sentences. "lines" includes summaries of one sentence.
    sentences: Literal["lines", "tags", "unmarked"] = "lines"
    # Splits that are cut from the stored train split, each between two percentages.
    cuts: Mapping[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    counts: Mapping[str, int] | None = None


def _counts(train: int, validation: int, test: int) -> dict[str, int]:
    return {"train": train, "validation": validation, "test": test}


# Counts are those of the TensorFlow Datasets catalog, unless a comment says otherwise.
_TABLE = (
    Known(
        name="xsum",
        title="BBC articles with one-sentence summaries",
        tfds="xsum",
        hub="EdinburghNLP/xsum",
        prefer_hub=True,
        id="id",
        # The authors' split. The crawl behind the catalog found 203,577, 11,305 and 11,301.
        counts=_counts(204_045, 11_332, 11_334),
    ),
    Known(
        name="cnn_dailymail",
        title="News articles with highlights",
        tfds="cnn_dailymail",
        hub="abisee/cnn_dailymail/3.0.0",
        prefer_hub=True,
        document="article",
        summary="highlights",
        id="id",
        sentences="tags",
        # Copies that keep the stories without text have 287,226 or 287,227 training pairs.
        counts=_counts(287_113, 13_368, 11_490),
    ),
    Known(
        name="newsroom",
        title="Articles and summaries from 38 publishers",
        tfds="newsroom",
        manual=True,
        document="text",
        sentences="unmarked",
        counts=_counts(995_041, 108_837, 108_862),
    ),
    Known(
        name="multi_news",
        title="Several news articles to one summary",
        tfds="multi_news",
        hub="alexfabbri/multi_news",
        separator="|||||",
        sentences="unmarked",
        counts=_counts(44_972, 5_622, 5_622),
    ),
    Known(
        name="gigaword",
        title="First sentences with headlines",
        tfds="gigaword",
        counts=_counts(3_803_957, 189_651, 1_951),
    ),
    Known(
        name="wikihow",
        title="Instructions with their steps' headings",
        tfds="wikihow/all",
        manual=True,
        document="text",
        summary="headline",
        counts=_counts(157_252, 5_599, 5_577),
    ),
    Known(
        name="reddit_tifu",
        title="Reddit stories with their TL;DR",
        tfds="reddit_tifu/long",
        document="documents",
        summary="tldr",
        sentences="unmarked",
        cuts={"train": (0, 80), "validation": (80, 90), "test": (90, 100)},
        counts=_counts(33_711, 4_214, 4_214),  # PEGASUS's cut of 42,139.
    ),
    Known(
        name="big_patent",
        title="US patents with abstracts",
        tfds="big_patent/all",
        manual=True,
        hub="NortheasternUniversity/big_patent/all",
        document="description",
        summary="abstract",
        sentences="unmarked",
        counts=_counts(1_207_222, 67_068, 67_072),
    ),
    Known(
        name="arxiv",
        title="arXiv papers with abstracts",
        tfds="scientific_papers/arxiv",
        document="article",
        summary="abstract",
        counts=_counts(203_037, 6_436, 6_440),
    ),
    Known(
        name="pubmed",
        title="PubMed papers with abstracts",
        tfds="scientific_papers/pubmed",
        document="article",
        summary="abstract",
        counts=_counts(119_924, 6_633, 6_658),
    ),
    Known(
        name="aeslc",
        title="Enron emails with subject lines",
        tfds="aeslc",
        hub="Yale-LILY/aeslc",
        prefer_hub=True,
        document="email_body",
        summary="subject_line",
        counts=_counts(14_436, 1_960, 1_906),
    ),
    Known(
        name="billsum",
        title="US bills with summaries",
        tfds="billsum",
        hub="FiscalNote/billsum",
        prefer_hub=True,
        document="text",
        sentences="unmarked",
        cuts={"train": (0, 90), "validation": (90, 100)},
        counts=_counts(17_054, 1_895, 3_269) | {"ca_test": 1_237},  # PEGASUS's cut of 18,949.
    ),
    Known(
        name="c4",
        title="Cleaned web pages, for pretraining",
        tfds="c4/en",
        hub="allenai/c4/en",
        prefer_hub=True,
        document="text",
        summary=None,
        # Version 3.1.0. The copy on the Hub has 364,868,892 and 364,608.
        counts={"train": 364_613_570, "validation": 364_724},
    ),
)
KNOWN = {known.name: known for known in _TABLE}
NAMES = tuple(KNOWN)

# The training rows, by their cards, of the corpora on the Hub that are read as streams. Each is a
# folder of shards in gzipped JSON Lines, such as en/c4-train.00000-of-01024.json.gz.
STREAMED = {
    "allenai/c4/en": 364_868_892,
    "allenai/c4/en.noblocklist": 393_391_519,
    "allenai/c4/en.noclean": 1_063_805_381,
    "allenai/c4/realnewslike": 13_799_838,
}

# How folders and files spell each name, once their separators are removed.
_SPELLINGS = {name.replace("_", ""): name for name in NAMES} | {"cnndm": "cnn_dailymail"}
_TFDS_FOLDERS = {entry.tfds: name for name, entry in KNOWN.items()}

# These configs need entries of their own. Any other config gets the fields of its dataset under
# another name, since neither the counts nor the published scores apply to it.
_CONFIGS: dict[str, Known] = {
    "cnn_dailymail/plain_text": KNOWN["cnn_dailymail"],  # Its only config before version 3.1.0.
    "reddit_tifu/long_split": dataclasses.replace(KNOWN["reddit_tifu"], cuts={}),
    "reddit_tifu/short": dataclasses.replace(
        KNOWN["reddit_tifu"], name="reddit_tifu/short", summary="title", counts=None
    ),
}


def parse_tfds(spec: str) -> tuple[str, str | None, str | None]:
    """The TFDS name, config and version in what follows `tfds:`."""
    if not (match := _TFDS_SPEC.fullmatch(spec)):
        raise InputError(
            f"Cannot read tfds:{spec}. Write tfds:NAME[/CONFIG][:VERSION], "
            "as in tfds:scientific_papers/arxiv:1.1.1."
        )
    name, config, version = match.groups()
    if name in KNOWN and not config:
        name, _, config = KNOWN[name].tfds.partition("/")
    return name, config or None, version


def parse_hub(spec: str) -> tuple[str, str | None, str | None]:
    """The repository, config and revision in what follows `hf:`."""
    first = re.split("[/@]", spec)[0]
    if first in KNOWN and (place := KNOWN[first].hub):
        spec = f"{place.partition('/')[0]}/{spec}"  # Older programs name these without an owner.
    if not (match := _HUB_SPEC.fullmatch(spec)):
        raise InputError(
            f"Cannot read hf:{spec}. Write hf:OWNER/NAME[/CONFIG][@REVISION], "
            "as in hf:abisee/cnn_dailymail/3.0.0."
        )
    repository, config, revision = match.groups()
    if not config and (entry := on_hub(repository, None)) and entry.hub:
        config = "".join(entry.hub.split("/")[2:]) or None
    return repository, config, revision


def streamed_rows(spec: str) -> int | None:
    """The number of training rows, if the spec is hf:REPO and names one of `STREAMED`."""
    if not spec.startswith("hf:"):
        return None
    repository, config, _ = parse_hub(spec.removeprefix("hf:"))
    return STREAMED.get(f"{repository.lower()}/{config}")


def in_tfds(name: str, config: str | None) -> Known | None:
    """The entry for a TFDS dataset. No config means the one that PEGASUS used."""
    if special := _CONFIGS.get(f"{name}/{config}"):
        return special
    return _find({known.tfds: known for known in _TABLE}, name, config)


def on_hub(repository: str, config: str | None) -> Known | None:
    """The entry for a repository on the Hugging Face Hub, where case does not matter."""
    places = {known.hub.lower(): known for known in _TABLE if known.hub}
    return _find(places, repository.lower(), None if config == "default" else config)


def _find(places: Mapping[str, Known], name: str, config: str | None) -> Known | None:
    if exact := places.get(f"{name}/{config}"):
        return exact
    family = [known for place, known in places.items() if f"{place}/".startswith(f"{name}/")]
    if len(family) != 1:
        return None
    if config is None:
        return family[0]
    return dataclasses.replace(family[0], name=f"{family[0].name}/{config}", counts=None)


def usual_source(name: str) -> str:
    """The spec that one of `NAMES` stands for when there is no local copy."""
    entry = KNOWN[name]
    return f"hf:{entry.hub}" if entry.prefer_hub else f"tfds:{entry.tfds}"


def official_counts(dataset_name: str) -> Mapping[str, int] | None:
    """The number of examples in each split of the complete dataset, if that is known."""
    return KNOWN[dataset_name].counts if dataset_name in KNOWN else None


def identify(spec: str) -> str | None:
    """The member of `NAMES` that a --data value seems to mean. It reads nothing."""
    kind, _, rest = spec.partition(":")
    try:
        if kind == "tfds":
            entry = in_tfds(*parse_tfds(rest)[:2])
        elif kind == "hf":
            entry = on_hub(*parse_hub(rest)[:2])
        else:
            return _identify_path(PurePath(spec))
    except InputError:
        return None
    return entry.name if entry and entry.name in KNOWN else None


def _identify_path(path: PurePath) -> str | None:
    """Goes by the last part of the path that is more than a split, shard, version or format."""
    for part in (path, *path.parents):
        if name := _TFDS_FOLDERS.get(f"{part.parent.name}/{part.name}"):
            return name
        words = re.findall(r"[^\W_]+", part.name.lower().partition(".")[0])
        telling = [word for word in words if not (word.isdigit() or word in (*SPLIT_NAMES, "of"))]
        if telling:
            return _SPELLINGS.get("".join(telling))
    return None
