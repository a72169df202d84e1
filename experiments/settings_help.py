"""What --helpfull lists: each stage's settings, with their values and their meanings.

A setting's meaning is the comment beside its field in the config, or else the comment above it.
"""

import ast
import functools
import inspect
import io
import textwrap
import tokenize
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sumlab.base.config import Config, flatten
from sumlab.runs.predict import Predict
from sumlab.runs.stage import Stage, lineage
from sumlab.runs.train import Train
from sumlab.systems.system import Baseline

_HEADING = (
    "Settings, by stage. Give one as --PATH=VALUE, or as --STAGE.PATH=VALUE for that stage alone.\n"
    "Where rows differ, each value is listed. --dry_run shows the sizes that the data decides."
)


def describe_settings(
    results: Sequence[Stage], swept: Mapping[str, Sequence[Any]]
) -> Iterator[str]:
    """`swept` holds the values of each path that a study sweeps."""
    if not results:
        yield "With a study or a recipe chosen, --helpfull also lists its settings."
        return
    stages: dict[str, dict[str, tuple[Config, str, dict[str, None]]]] = {}
    for stage in (member for result in results for member in lineage(result)):
        is_baseline = isinstance(stage, Predict) and isinstance(stage.model, Baseline)
        paths = stage.paths()
        for config in (stage.config, *[getattr(stage, "model", None)] * is_baseline):
            assert config is not None
            for path, value in flatten(config).items():
                if path in paths:
                    settings = stages.setdefault(stage.name, {})
                    # Alone, a name such as `size` would not say whose it is.
                    flag = path if isinstance(stage, Train) else f"{stage.name}.{path}"
                    entry = settings.setdefault(flag, (config, path, {}))
                    entry[2][_spell(value)] = None
        for metric in getattr(stage, "metrics", ()):
            for path, value in flatten(metric.config).items():
                flag, settings = f"{metric.name}.{path}", stages.setdefault(stage.name, {})
                settings.setdefault(flag, (metric.config, path, {}))[2][_spell(value)] = None
    yield _HEADING
    if swept:
        yield "\nThe study sweeps these. --grid=PATH=A,B replaces the values."
        yield from (f"  --grid={path}={','.join(map(_spell, v))}" for path, v in swept.items())
    for name, settings in stages.items():
        yield f"\n{name}:"
        for flag, (config, path, values) in settings.items():
            yield f"  --{flag}={' | '.join(values)}"
            yield from textwrap.wrap(
                meaning(config, path), 100, initial_indent=" " * 6, subsequent_indent=" " * 6
            )


def meaning(config: Config, path: str) -> str:
    *sections, name = path.split(".")
    config = functools.reduce(getattr, sections, config)
    if name == "preset":
        return f"A named group of settings: {', '.join(config.presets)}."
    comments = (_comments(kind).get(name) for kind in type(config).__mro__)
    text, hint = next(filter(None, comments), ""), typing.get_type_hints(type(config)).get(name)
    if typing.get_origin(hint) is typing.Literal:
        text += f" One of: {', '.join(typing.get_args(hint))}."
    return text.strip()


@functools.cache
def _comments(kind: type) -> dict[str, str]:
    """The comment on each field of the class, as far as its source can be found."""
    try:
        source = textwrap.dedent(inspect.getsource(kind))
    except (OSError, TypeError):
        return {}
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {t.start[0]: t.string for t in tokens if t.type == tokenize.COMMENT}
    definition, found = ast.parse(source).body[0], {}
    assert isinstance(definition, ast.ClassDef)
    last = definition.lineno
    for node in definition.body:
        lines = range(last + 1, (last := node.end_lineno or last) + 1)
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            own = [comments[line].lstrip("# ") for line in lines if line in comments]
            found[node.target.id] = " ".join(t for t in own if not t.startswith(("type:", "noqa")))
    return found


def _spell(value: Any) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
