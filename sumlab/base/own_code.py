"""Digests of the code that a user brings to a stage: a class, its module, and what that imports.

sumlab's own code is known by the `version` of its stages and systems instead.
"""

import ast
import dataclasses
import functools
import hashlib
import importlib.machinery
import importlib.util
import inspect
import json
import sys
import uuid
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path, PurePath
from typing import Any, NamedTuple

_ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = ("sumlab", "pgen_jax", "pegasus_gsg", "sumlab_zoo", "sumlab_experiments", "experiments")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTERS = ("import_module", "__import__")


class Code(NamedTuple):
    name: str  # MODULE:CLASS. An edit leaves it the same.
    digest: str
    variant: str  # Tells apart the classes that one function makes from different values.
    # Like `digest`, but the same under any module's name and any versions of the libraries.
    content: str = ""


@functools.cache  # So it stays that of the code which was loaded, whatever is edited meanwhile.
def code_of(definition: Any) -> Code | None:
    """Of a class or a function. None if it is sumlab's or Python's."""
    lineage = [kind for kind in getattr(definition, "__mro__", [definition]) if _is_foreign(kind)]
    if not lineage:
        return None
    # A package that adds to sumlab is read even if it is installed. Other libraries are not.
    extending = (kind for kind in lineage if kind is definition or _extends_sumlab(kind))
    homes = {kind.__module__.partition(".")[0] for kind in extending}
    modules = {kind.__module__ for kind in lineage}
    # A class's values may come from a loop or the environment, which its source does not show.
    values = _hash([_captured(kind, modules) for kind in lineage])
    variant = values if "<locals>" in definition.__qualname__ else ""
    name = f"{definition.__module__}:{definition.__qualname__}"
    found = list(_walk(modules, homes))
    sources = {module: digest for module, _, digest in found}
    own = sorted(
        digest
        for module, file, digest in found
        if not (file and _is_installed(file)) or module.partition(".")[0] in homes
    )
    content = _hash([definition.__qualname__, own, values])
    return Code(name, _hash([sources, values]), variant, content)


def files_behind(module: str) -> list[Path]:
    """The file of a module of the user's, and the user's other files that it may import."""
    return [file for _, file, _ in _walk({module}, {module}) if file and not _is_installed(file)]


def is_sumlabs(module: str) -> bool:
    """A researcher's own `experiments` package is not."""
    package = module.partition(".")[0]
    if package != "experiments":
        return package in _PACKAGES
    file, _ = _locate(package)
    return file is not None and file.resolve().parent == _ROOT / package


def _is_foreign(definition: Any) -> bool:
    return not _is_given(definition.__module__)


def _is_given(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names or is_sumlabs(module)


def _extends_sumlab(kind: type) -> bool:
    return any(is_sumlabs(base.__module__) for base in kind.__mro__)


def _is_installed(file: Path) -> bool:
    return bool(_LIBRARY_FOLDERS & {*file.parts})


def _walk(modules: set[str], homes: set[str]) -> Iterator[tuple[str, Path | None, str]]:
    """Each module that these lead to, with its file and its digest or its library's version."""
    waiting, seen = list(modules), set()
    while waiting:
        if (name := waiting.pop()) in seen or not name or _is_given(name):
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])  # Importing a module runs its package too.
        package = name.partition(".")[0]
        file, folders = _locate(name)
        if file is None:
            if name in modules:  # Typed at a prompt, so no later run can be shown to equal it.
                yield name, None, uuid.uuid4().hex
        elif package not in homes and _is_installed(file) and _version(package):
            yield package, file, _version(package)
        elif file.suffix != ".py":
            yield name, file, hashlib.sha256(file.read_bytes()).hexdigest()
        else:
            digest, imports = _read(file, name if folders else name.rpartition(".")[0])
            yield name, file, digest
            waiting += imports


def _locate(name: str) -> tuple[Path | None, list[str]]:
    """A module's file and, of a package, its folders. Nothing is imported."""
    parent, _, last = name.rpartition(".")
    if module := sys.modules.get(name):
        file, folders = vars(module).get("__file__"), vars(module).get("__path__")
    elif spec := (
        importlib.machinery.PathFinder.find_spec(last, _locate(parent)[1])
        if parent
        else importlib.util.find_spec(name)
    ):
        file, folders = spec.origin, spec.submodule_search_locations
    else:
        return None, []
    return Path(file) if file and Path(file).is_file() else None, list(folders or ())


def _read(file: Path, package: str) -> tuple[str, list[str]]:
    """A digest that ignores comments, docstrings and layout, and the modules that it may import."""
    source = file.read_bytes()
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Whatever imports it will say so.
        return hashlib.sha256(source).hexdigest(), []
    imports: list[str] = []
    for node in ast.walk(tree):
        imports += _imports(node, package)
        documented = isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None
        if documented and b"__doc__" not in source and b"getdoc" not in source:
            del node.body[0]  # type: ignore[attr-defined]
    return _hash(ast.unparse(tree)), imports


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    """Some of the names may be those of a module's members, which no file is then found for."""
    match node:
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            above = package.rsplit(".", level - 1)[0] if level else ""
            for alias in names:
                yield ".".join(filter(None, [above, module, alias.name]))
        case ast.Call(
            func=ast.Name(id=function) | ast.Attribute(attr=function),
            args=[ast.Constant(value=str(name)), *_],
        ) if function in _IMPORTERS:
            yield package + name if name.startswith(".") else name


def _version(package: str) -> str:
    return " ".join(sorted({metadata.version(name) for name in _distributions().get(package, ())}))


_distributions = functools.cache(metadata.packages_distributions)


def _captured(definition: Any, modules: set[str]) -> Any:
    """The values that a class holds, and those that functions took from around them.

    The modules of any functions among them are added to `modules`.
    """

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, dict | set | frozenset):
            items = value.items() if isinstance(value, dict) else value
            return sorted(repr(plain(item)) for item in items)
        if inspect.isfunction(value):
            modules.add(value.__module__)
            code = value.__code__  # Lambdas have no name to tell them apart.
            body = [code.co_code.hex(), code.co_names, code.co_consts]
            return plain(body if value.__name__ == "<lambda>" else value.__qualname__)
        if inspect.isbuiltin(value) or isinstance(value, type):
            return value.__qualname__
        if dataclasses.is_dataclass(value):
            return plain({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
        # Other objects may print differently in each process.
        return str(value) if isinstance(value, int | float | str | PurePath) else None

    def held(member: Any) -> Any:
        if isinstance(member, staticmethod | classmethod | property):
            member = member.fget if isinstance(member, property) else member.__func__
        if not inspect.isfunction(member):
            return plain(member)
        around = inspect.getclosurevars(member).nonlocals
        return plain([member, around, member.__defaults__, member.__kwdefaults__])

    if not isinstance(definition, type):
        return held(definition)
    return {name: held(m) for name, m in vars(definition).items() if not name.startswith("__")}


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
