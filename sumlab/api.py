"""The commands as Python functions. They run the commands' own code, found by an entry point.

Wherever data is asked for, it is what --data takes, or a list of dicts such as
`{"document": ..., "summary": ...}`, or a dict of such lists by split. Further keyword arguments are
the command's other flags, as in `document_column="story"`.
"""

import glob
import hashlib
import html
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import more_itertools

from sumlab.base import plugins, slots
from sumlab.base.config import Config, keyed_values
from sumlab.base.errors import InputError, unknown
from sumlab.base.example import Example
from sumlab.base.files import refuse_url, user_path
from sumlab.data.dataset import SPLIT_NAMES
from sumlab.data.jsonl import write_rows
from sumlab.data.options import ReadOptions
from sumlab.data.rows import to_row
from sumlab.data.sources import open_dataset
from sumlab.decoding.summarizer import Summarizer
from sumlab.report import html_table, render_text
from sumlab.report.text import render_comparison
from sumlab.runs import records
from sumlab.systems.models import load

File = str | os.PathLike[str]
Rows = Iterable[Mapping[str, Any] | Example]
Data = File | Rows | Mapping[str, Rows]


class Results(dict[str, Any]):
    """A study's results.json. It prints as its tables, in a notebook too."""

    def __init__(self, folder: Path) -> None:
        super().__init__(records.read_results(folder / records.RESULTS))
        self._folder = folder

    @property
    def folder(self) -> Path:
        """Where the tables' files, report.html and the plots are, even if they were moved aside."""
        moved = self._folder.parent.glob(f"{glob.escape(self._folder.name)}.*/{records.RESULTS}")
        for path in filter(Path.exists, [self._folder / records.RESULTS, *sorted(moved)]):
            if records.read_results(path)["rows"] == self.rows:
                return path.parent
        raise InputError(f"{self._folder} no longer holds these results. Run the study again.")

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One for each system, dataset and seed, with the fields of `score`."""
        return self["rows"]

    @property
    def plots(self) -> list[Path]:
        """Each plot as a PNG file, which has a PDF beside it."""
        return sorted(self.folder.glob("plots/*.png"))

    def __repr__(self) -> str:
        return render_text(self)

    def _repr_html_(self) -> str:
        return html_table(self)


class Comparison(dict[str, Any]):
    """What `sumlab compare --json` prints. It prints as that command's tables."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One for each pair of systems and metric. `self["systems"]` has the systems' own means."""
        return self["comparisons"]

    def __repr__(self) -> str:
        return render_comparison(self)

    def _repr_html_(self) -> str:
        def line(cells: Iterable[Any], tag: str) -> str:
            texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
            return "<tr>" + "".join(f"<{tag}>{html.escape(t)}</{tag}>" for t in texts) + "</tr>"

        lines = [line(self.rows[0], "th"), *(line(row.values(), "td") for row in self.rows)]
        notes = (f"<p>{html.escape(note)}</p>" for note in self["notes"])
        return "".join(["<table>", *lines, "</table>", *notes])


def examples(
    data: Data,
    split: str | None = None,
    *,
    limit: int | None = None,
    data_dir: File | None = None,
    **columns: str,
) -> list[Example]:
    """The examples of a split, by default `test`. `limit` draws the sample that commands draw."""
    for name in columns.keys() - vars(ReadOptions()).keys():
        raise unknown("argument", name, vars(ReadOptions()))
    with tempfile.TemporaryDirectory() as folder:
        options: Any = columns
        named = os.fspath(data_dir) if data_dir else None
        dataset = open_dataset(_spec(data, folder), named, ReadOptions(**options))
        return list(dataset.sample(dataset.choose_split(split, "test"), limit))


def train(
    recipe: str | Callable[..., Any],
    data: Data,
    *,
    scale: str | None = None,
    workdir: File = "runs",
    init: File | Summarizer | None = None,
    settings: Mapping[str, Any] | None = None,
    corpus: Data | None = None,
    **flags: Any,
) -> Summarizer:
    """Trains or continues a recipe, as `sumlab train` does, and returns the loaded model.

    The model's `path` is its folder. `settings` are as in `{"training.steps": 500}`.
    """
    if flags.get("dry_run"):
        raise InputError("A dry run gives no model to return. Use `sumlab train --dry_run`.")
    flags |= {"recipe": recipe, "scale": scale, "workdir": workdir, "init": _path_of(init)}
    flags |= {"data": _spec(data, workdir), "corpus": _spec(corpus, workdir)}
    return load(_call("train", flags, settings))


def run(
    study: str | Callable[..., Any],
    *,
    scale: str | None = None,
    workdir: File = "runs",
    data: Data | Sequence[File] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: Iterable[int] | None = None,
    models: Mapping[str, File | Summarizer] | Sequence[File | Summarizer] = (),
    name: str | None = None,
    init: File | Summarizer | None = None,
    corpus: Data | None = None,
    **flags: Any,
) -> Results | None:
    """Runs or continues a study, as `sumlab run` does.

    `grid` is as in `{"gaps.ratio": [0.15, 0.3]}`, and `models` are further rows, perhaps by label.
    A dry run, which prints its plan, and a launch on Slurm return None.
    """
    several = isinstance(data, list | tuple) and data and all(map(_is_file, data))
    datasets: Any = data if several else [data] * (data is not None)
    if isinstance(models, Mapping):
        rows = [f"{label}={_row_of(model)}" for label, model in models.items()]
    else:
        rows = list(map(_row_of, more_itertools.always_iterable(models)))
    swept = [f"{path}={_listed(values)}" for path, values in (grid or {}).items()]
    flags |= {"study": study, "scale": scale, "workdir": workdir, "name": name, "grid": swept}
    flags |= {"data": [_spec(one, workdir) for one in datasets], "corpus": _spec(corpus, workdir)}
    flags |= {"seeds": None if seeds is None else _listed(seeds), "init": _path_of(init)}
    flags["model"] = [*rows, *more_itertools.always_iterable(flags.get("model"))]
    text, folder, failure = _call("run", flags, settings)
    if failure:
        raise failure
    if folder is None:
        print(text)
        return None
    return Results(folder)


def compare(
    systems: Results | Mapping[str, Sequence[str] | File],
    references: Sequence[str | Sequence[str]] | File | None = None,
    *,
    data: Data | None = None,
    baseline: str | None = None,
    settings: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Comparison:
    """Paired tests between systems, as `sumlab compare` makes them.

    `systems` is what `run` returned, or gives each system's summaries by name, as a list or a file.
    Those are scored against `references`, one text or several for each summary, or against `data`.
    `metrics` are as in `score`, and `settings` are theirs.
    """
    flags["baseline"] = baseline
    if isinstance(systems, Results):
        flags |= {"workdir": systems.folder.parent, "study": systems.folder.name}
        return Comparison(
            _call("compare", flags | {"references": references, "data": data}, settings)
        )
    if not isinstance(systems, Mapping):
        raise InputError(
            'Give the systems by name, as in {"ours": summaries, "theirs": "out.txt"}.'
        )
    with tempfile.TemporaryDirectory() as folder:
        flags["data"] = _spec(data, folder)
        files: dict[Any, Any] = {**systems, None: references}
        lists = {name: list(x) for name, x in files.items() if not (x is None or _is_file(x))}
        ids = _ids_of_lists(lists, flags, alone=not any(map(_is_file, files.values())))
        for number, (name, texts) in enumerate(lists.items()):
            rows = [_summary_row(text, are_references=name is None) for text in texts]
            rows = [{"id": key, **row} for key, row in zip(ids, rows, strict=True)] if ids else rows
            files[name] = Path(folder, f"{number}.jsonl")
            write_rows(Path(folder, f"{number}.jsonl"), rows)
        flags["references"] = files.pop(None)
        flags["predictions"] = [f"{name}={file}" for name, file in files.items()]
        return Comparison(_call("compare", flags, settings))


def _ids_of_lists(
    lists: Mapping[Any, list[Any]], flags: Mapping[str, Any], *, alone: bool
) -> list[str]:
    """Those of the data, or else positions. Beside files alone, lists are matched in order."""
    if flags["data"] and lists:
        reading = ("split", "limit", "data_dir", *vars(ReadOptions()))
        ids = [
            e.id for e in examples(flags["data"], **{k: flags[k] for k in reading if k in flags})
        ]
    else:
        ids = [str(position) for position in range(max(map(len, lists.values()), default=0))]
    for name, texts in lists.items():
        if len(texts) != len(ids):
            raise InputError(
                f"{name or 'references'} has {len(texts):,} texts, and there are {len(ids):,} "
                "examples. Give one for each, in order."
            )
    return ids if alone or flags["data"] else []


def _summary_row(text: Any, *, are_references: bool) -> dict[str, Any]:
    texts = list(more_itertools.always_iterable(text)) if are_references else [text]
    if not (texts and all(isinstance(one, str) for one in texts)):
        raise InputError(f"A summary or a reference is {text!r:.60}. Give strings.")
    return {"references": texts} if are_references else {"summary": text}


def _call(command: str, flags: Mapping[str, Any], settings: Mapping[str, Any] | None = None) -> Any:
    try:
        if not isinstance(settings or {}, Mapping):
            raise InputError('Give settings as a dict, such as {"training.steps": 500}.')
        texts = {path: _text(value) for path, value in (settings or {}).items()}
        if not isinstance(metrics := flags.get("metrics"), str | None):
            flags = {**flags, "metrics": list(map(_text, more_itertools.always_iterable(metrics)))}
        if plugins.offered and flags.get("launcher", "local") != "local":
            raise InputError("A job cannot be given an object. Give your code as FILE.py:NAME.")
        return plugins.load("commands", "call")(command, flags, texts)
    finally:
        plugins.offered.clear()


def _text(value: Any) -> str:
    """A value as a flag would give it. The user's function, class or instance gets a name."""
    if not (callable(value) or isinstance(value, Config)):
        return str(value)
    spec = slots.short_spec(value)
    if isinstance(value, Config) and (own := keyed_values(value)):
        spec += re.sub("[:/,]", "_", f"({' '.join(f'{k}={v}' for k, v in own.items())})")
    while plugins.offered.setdefault(spec, value) != value:  # Lambdas share a name.
        spec += "'"
    return spec


def _row_of(model: Any) -> str:
    if getattr(model, "settings", None):
        raise InputError(
            "A row decodes with its model's stored settings, and this one was loaded with others. "
            "Give those as the run's `settings` or `grid`."
        )
    if not (_is_file(model := _path_of(model)) or callable(model)):
        raise InputError(
            f"A model is a {type(model).__name__}. Give a loaded model, a path, a name or a "
            "function. For lists of summaries, use `compare`."
        )
    return _text(model)


def _is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _listed(values: Any) -> str:
    return ",".join(map(_text, more_itertools.always_iterable(values)))


def _path_of(model: Any) -> Any:
    """A loaded model stands for its folder."""
    if not isinstance(model, Summarizer):
        return model
    if not hasattr(model, "path"):
        raise InputError("This summarizer was not loaded from a folder. Give its name instead.")
    return model.path


def _spec(data: Any, workdir: File) -> Any:
    """What --data would be. Rows become files under `workdir`, named by their content."""
    if data is None or _is_file(data):
        return data and os.fspath(data)
    if hasattr(data, "to_dict") and hasattr(data, "columns"):  # A pandas DataFrame.
        data = data.to_dict("records")
    splits = data if isinstance(data, Mapping) else {"rows": data}
    for split in splits.keys() - SPLIT_NAMES.keys() if splits is data else ():
        raise InputError(
            f"{split!r} is not a split. Give a list of dicts, one for each example, or such lists "
            "under train, validation and test."
        )
    rows = {split: list(map(_row, members)) for split, members in splits.items()}
    key = hashlib.sha256(_dumps(rows).encode()).hexdigest()[:16]
    refuse_url("workdir", workdir)
    folder = user_path(workdir) / "data" / key / "rows"
    for split, members in rows.items():
        if not (folder / f"{split}.jsonl").exists():
            write_rows(folder / f"{split}.jsonl", members)
    return str(folder if splits is data else folder / "rows.jsonl")


def _row(row: object) -> Mapping[str, Any]:
    if not isinstance(row, Example | Mapping):
        raise InputError(
            f"A row is a {type(row).__name__}. Give dicts with a `document` and a `summary`."
        )
    return to_row(row) if isinstance(row, Example) else dict(row)


def _dumps(rows: Any) -> str:
    try:
        return json.dumps(rows)
    except TypeError as error:
        raise InputError(f"{error}. Give rows of texts, numbers and lists.") from None
