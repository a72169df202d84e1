"""The `sumlab` command: picks a subcommand, parses its flags, and reports mistakes briefly."""

import contextlib
import difflib
import importlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import more_itertools
from absl import flags

from sumlab.base import plugins
from sumlab.base.errors import InputError, curing_memory, outcome, unknown
from sumlab.base.files import refuse_url, user_path
from sumlab.runtime import hosts, interrupts

# Each is a module of commands/, with `define(flags)` and `run(flags)`. Those that the Python API
# calls also have `execute(flags)`, which returns the result that `run` prints.
COMMANDS = {
    "list": "Show the studies, recipes, systems and datasets.",
    "run": "Run or continue a study, and print its table.",
    "status": "Show the state of each stage in a workdir.",
    "report": "Rebuild a study's results and reports from its workdir.",
    "train": "Train one model, and print its path.",
    "summarize": "Summarize a dataset, or standard input.",
    "score": "Score predictions with ROUGE.",
    "compare": "Test whether systems' scores differ.",
    "gaps": "Select gap sentences, as PEGASUS does for pretraining.",
    "prepare": "Split, score and tokenize a large corpus for pretraining.",
    "data": "Audit a dataset, or convert it to JSON Lines.",
    "export": "Write a model as a Hugging Face folder.",
    "serve": "Try models on a text of your own, in a browser.",
    "check_device": "Check and time the models on this machine's accelerator.",
}
_ON_EVERY_HOST = {"run", "train", "summarize"}
_WITH_STAGES = {"run", "train"}  # These also have `planned(flags)`, for --helpfull.
_OPENING_MODELS = {"run", "train", "summarize", "report", "prepare", "export", "serve"}
_COMMAND_FOR = {
    "recipes": "sumlab train --recipe=NAME --data=DATA --workdir=DIR",
    "launch": "sumlab run --study=NAME --launcher=slurm --workdir=DIR",
}
_CURE = (
    "See that no other program is using the device. A search needs less with a lower "
    "search.batch_size, or with search.precision=bfloat16."
)
_HELP = {"--help", "-help", "-h", "--helpshort", "-helpshort"}
_FULL_HELP = {"--helpfull", "-helpfull"}
_ABSL_LOGGING = {"logtostderr", "alsologtostderr"}  # Logs go there anyway.


def main(argv: Sequence[str] | None = None) -> int:
    _configure_logging()
    try:
        with interrupts.unwinding():
            _dispatch(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Exception, KeyboardInterrupt) as error:
        if (expected := outcome(error)) is None:
            raise
        status, message = expected
        print(f"sumlab: {message}", file=sys.stderr)
        return status
    return 0


def launch(module: ModuleSpec | None) -> NoReturn:
    """What `python -m MODULE` does: a study's module runs that study, and a command's that one."""
    folder, name = (module.name if module else ".").split(".")[-2:]
    if folder in _COMMAND_FOR:
        print(
            f"sumlab: {folder}.{name} is no program. Run: {_COMMAND_FOR[folder]}", file=sys.stderr
        )
        sys.exit(2)
    start = {"studies": ["run", f"--study={name}"], "commands": [name]}.get(folder, [])
    sys.exit(main([*start, *sys.argv[1:]]))


def call(name: str, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Any:
    """For the Python API: a command's result, from its flags' values. None is the default."""
    command, values = _load(name)
    for flag, value in given.items():
        if flag not in values:
            raise unknown("argument", flag, values)
        if callable(value):  # A study or a recipe.
            values[flag].value, values[flag].present = value, 1
        elif value is not None:
            many = isinstance(value, list | tuple | range)
            try:
                values[flag].parse(list(map(str, value)) if many else str(value))
            except flags.Error as error:
                raise InputError(str(error)) from None
    if settings:
        values["set"].parse([f"{path}={value}" for path, value in settings.items()])
    values.mark_as_parsed()
    if not logging.getLogger("sumlab").hasHandlers():
        _configure_logging()
    with _running(name, values):
        return command.execute(values)


def _dispatch(argv: list[str]) -> None:
    if not argv or argv[0] in {*_HELP, *_FULL_HELP, "help"}:
        print("Usage: sumlab COMMAND [--flag=value]...\n")
        print(*(f"  {name:<13} {purpose}" for name, purpose in COMMANDS.items()), sep="\n")
        print("\n`sumlab COMMAND --help` lists a command's flags.")
        return
    name = argv[0]
    if name == "--version":
        print(metadata.version("sumlab"))
        return
    command, values = _load(name)
    usage = f"sumlab {name}: {COMMANDS[name]}\n\n{_describe(values)}"
    if _HELP.intersection(argv) or (_FULL_HELP.intersection(argv) and name not in _WITH_STAGES):
        print(usage)
        return
    _parse(values, [argument for argument in argv if argument not in _FULL_HELP])
    if _FULL_HELP.intersection(argv):
        from .settings_help import describe_settings

        print(usage, "", *describe_settings(*command.planned(values)), sep="\n")
        return
    with _running(name, values):
        command.run(values)


def _load(name: str) -> tuple[ModuleType, flags.FlagValues]:
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command, values = importlib.import_module(f".commands.{name}", __package__), flags.FlagValues()
    command.define(values)
    if name in _OPENING_MODELS:
        text = "A Python file that a stored model needs, and may run. May be repeated."
        flags.DEFINE_multi_string("code", [], text, flag_values=values)
    text = "A file of further flags, one a line."
    flags.DEFINE_multi_string("flagfile", [], text, flag_values=values)
    return command, values


@contextlib.contextmanager
def _running(name: str, values: flags.FlagValues) -> Iterator[None]:
    flags.FLAGS.mark_as_parsed()  # Grain and Orbax read absl's global flags.
    for flag in filter(values.__contains__, ("workdir", "data_dir", "output")):
        if (name, flag) != ("prepare", "output"):  # Beam writes to buckets itself.
            refuse_url(f"--{flag}", values[flag].value)
    for file in getattr(values, "code", ()):
        plugins.allow(file)
    for file in _python_files(values):
        plugins.allow(file)
    together = name in _ON_EVERY_HOST and not getattr(values, "dry_run", False)
    with _among_hosts() if together else contextlib.nullcontext(), curing_memory(name, _CURE):
        yield


def _python_files(values: flags.FlagValues) -> Iterator[str]:
    """Those that the flags name as code. A stored model that needs one of them may run it."""
    for name in filter(
        values.__contains__, ("study", "recipe", "model", "strategy", "set", "grid", "metrics")
    ):
        for text in more_itertools.always_iterable(values[name].value):
            value = str(text).partition("=")[2] or str(text)
            for spec in filter(plugins.is_own, value.split(",") if name == "grid" else [value]):
                if os.path.isfile(user_path(plugins.split_own(spec)[0])):  # noqa: PTH113
                    yield spec


@contextlib.contextmanager
def _among_hosts() -> Iterator[None]:
    """Only the leader prints results and progress."""
    with hosts.joined(), contextlib.ExitStack() as stack:
        if not hosts.is_leader():
            logging.getLogger("sumlab").setLevel(logging.WARNING)
            nowhere = stack.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
            stack.enter_context(contextlib.redirect_stdout(nowhere))
        yield


def _parse(values: flags.FlagValues, argv: list[str]) -> None:
    read: list[str] = []
    try:
        extra = values([argv[0], *_with_settings(_expand(argv[1:], read), values)])[1:]
    except flags.Error as error:
        raise InputError(f"{error}\n`sumlab {argv[0]} --help` lists the flags.") from None
    if extra:
        raise InputError(f"Unexpected argument {extra[0]!r}. Flags look like --name=value.")
    values["flagfile"].value = read  # Without counting as given, since its flags do.


def _with_settings(arguments: Iterable[str], values: flags.FlagValues) -> Iterator[str]:
    """Rewrites --PATH=VALUE as --set=PATH=VALUE, where PATH is not one of the command's flags.

    As with any absl flag, the value may be the next argument, and --PATH and --noPATH are switches.
    """
    rest = more_itertools.peekable(arguments)
    for argument in rest:
        name, equals, value = argument.lstrip("-").partition("=")
        if name in _ABSL_LOGGING and argument.startswith("-"):
            continue
        if not argument.startswith("-") or "set" not in values or _is_flag(name, values):
            yield argument
            if name in values and not (equals or values[name].boolean) and rest:
                yield next(rest)  # Its value, whatever that looks like.
            continue
        if not equals and rest and not rest.peek().startswith("--"):
            value = next(rest)
        elif not equals:
            name, value = (name[2:], "false") if name.startswith("no") else (name, "true")
        yield f"--set={name}={value}"


def _is_flag(name: str, values: flags.FlagValues) -> bool:
    """A near miss counts too, so that absl suggests the right spelling."""
    near = "." not in name and difflib.get_close_matches(name, values, cutoff=0.8)
    return not name or name.removeprefix("no") in values or bool(near)


def _expand(
    arguments: Iterable[str], read: list[str], within: Sequence[Path] = ()
) -> Iterator[str]:
    """Puts each flag file's lines in its place. absl would read it in the locale's encoding."""
    rest = iter(arguments)
    for argument in rest:
        flag, equals, name = argument.partition("=")
        if flag not in ("--flagfile", "-flagfile"):
            yield argument
        elif name := name if equals else next(rest, ""):
            from sumlab.base.streams import read_text

            path = user_path(name)
            if path.resolve() in within:
                raise InputError(f"The flag file {name} includes itself. Remove that line.")
            read.append(name)
            lines = map(str.strip, read_text(path).split("\n"))
            given = (line for line in lines if line and not line.startswith(("#", "//")))
            yield from _expand(given, read, [*within, path.resolve()])
        elif not equals:
            raise InputError("--flagfile has no value. Write --flagfile=FILE.")


def _describe(values: flags.FlagValues) -> str:
    lines = []
    for name in values:
        flag = values[name]
        default = f" Default: {flag.default_unparsed}." if flag.default else ""
        text = flag.help.removesuffix(";\n    repeat this option to specify a list of values")
        lines.append(flags.text_wrap(text + default, 96, " " * 22, f"  --{name:<17} "))
    return "\n".join(lines)


class _StandardError(logging.Handler):
    """Looks the stream up at each message, since the progress bar stands in for it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _configure_logging() -> None:
    logger = logging.getLogger("sumlab")
    logger.handlers = [_StandardError()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    for name in ("absl", "asyncio"):  # Before it raises, Orbax logs a traceback for each array.
        logging.getLogger(name).setLevel(logging.CRITICAL)


if __name__ == "__main__":
    sys.exit(main())
