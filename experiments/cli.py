"""The `sumlab` command: picks a subcommand, parses its flags, and reports mistakes briefly."""

import contextlib
import importlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

from absl import flags

from sumlab.base.errors import InputError, outcome, unknown
from sumlab.base.files import user_path
from sumlab.runtime import hosts, interrupts

# Each is a module of commands/, with `define(flags)` and `run(flags)`.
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
    "prepare": "Split, score and tokenize a large corpus for pretraining, with Apache Beam.",
    "data": "Audit a dataset, or convert it to JSON Lines.",
    "export": "Write a model as a Hugging Face folder.",
}
_ON_EVERY_HOST = {"run", "train", "summarize"}
_HELP = {"--help", "-help", "-h"}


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


def _dispatch(argv: list[str]) -> None:
    if not argv or argv[0] in {*_HELP, "help"}:
        print("Usage: sumlab COMMAND [--flag=value]...\n")
        print(*(f"  {name:<10} {purpose}" for name, purpose in COMMANDS.items()), sep="\n")
        print("\n`sumlab COMMAND --help` lists a command's flags.")
        return
    name = argv[0]
    if name == "--version":
        print(metadata.version("sumlab"))
        return
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = importlib.import_module(f".commands.{name}", __package__)
    values = flags.FlagValues()
    command.define(values)
    flags.DEFINE_multi_string(
        "flagfile", [], "A file of further flags, one a line.", flag_values=values
    )
    if _HELP.intersection(argv):
        print(f"sumlab {name}: {COMMANDS[name]}\n\n{_describe(values)}")
        return
    _parse(values, argv)
    flags.FLAGS.mark_as_parsed()  # Grain and Orbax read absl's global flags.
    together = name in _ON_EVERY_HOST and not getattr(values, "dry_run", False)
    with _among_hosts() if together else contextlib.nullcontext():
        command.run(values)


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
        extra = values(list(_expand(argv, read)))[1:]
    except flags.Error as error:
        raise InputError(f"{error}\n`sumlab {argv[0]} --help` lists the flags.") from None
    if extra:
        raise InputError(f"Unexpected argument {extra[0]!r}. Flags look like --name=value.")
    values["flagfile"].value = read  # Without counting as given, since its flags do.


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
