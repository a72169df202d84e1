"""The flags of `sumlab run` that say where its stages run, and the flags that repeat a command."""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from sumlab.base.errors import InputError
from sumlab.base.files import atomic_write
from sumlab.base.formats import FORMAT_VERSION
from sumlab.data.options import data_folder

from ..launch.slurm import Resources, read_extra

_SLURM = ("partition", "cpu_partition", "time", "gpus", "nodes", "sbatch")
_LAUNCHERS = ("local", "processes", "slurm")


def define(values: flags.FlagValues) -> None:
    text = "Run the stages in this process, in one process each, or as Slurm jobs."
    flags.DEFINE_enum("launcher", "local", _LAUNCHERS, text, flag_values=values)
    flags.DEFINE_string("partition", None, "Slurm's partition.", flag_values=values)
    text = "The partition of jobs that run no network. Default: --partition."
    flags.DEFINE_string("cpu_partition", None, text, flag_values=values)
    text = "Minutes after which a Slurm job saves and is requeued."
    flags.DEFINE_integer("time", 1440, text, lower_bound=10, flag_values=values)
    text = "GPUs on each node of a Slurm job that trains or decodes."
    flags.DEFINE_integer("gpus", 0, text, lower_bound=0, flag_values=values)
    text = "Nodes of a Slurm job that trains or decodes."
    flags.DEFINE_integer("nodes", 1, text, lower_bound=1, flag_values=values)
    text = "An sbatch option for every job, such as mem=64G or exclusive. May be repeated."
    flags.DEFINE_multi_string("sbatch", [], text, flag_values=values)
    text = "Run only the job of this name. Launchers set it."
    flags.DEFINE_string("job", None, text, flag_values=values)


def read_resources(values: flags.FlagValues) -> Resources | None:
    """None unless the launcher is Slurm."""
    if values.launcher != "local" and (values.force or values.job):
        name = "force" if values.force else "job"
        cure = "Use a new --workdir, or delete the stages to redo." if values.force else "Drop it."
        raise InputError(f"--{name} does not go with --launcher={values.launcher}. {cure}")
    if values.launcher != "slurm":
        if given := [name for name in _SLURM if values[name].present]:
            raise InputError(f"--{given[0]} is for Slurm. Add --launcher=slurm, or drop it.")
        return None
    return Resources(
        minutes=values.time,
        nodes=values.nodes,
        gpus=values.gpus,
        partition=values.partition,
        cpu_partition=values.cpu_partition,
        extra=read_extra(values.sbatch),
    )


def job_arguments(values: flags.FlagValues) -> list[str]:
    """The command with which a job plans the same study. A flagfile may change, so is expanded."""
    # --keep_results speaks of the code as it is at the launch, and not of a later edit.
    return ["run", *_given(values, but=("launcher", "keep_results", *_SLURM))]


def write_flag_file(path: Path, command: str, values: flags.FlagValues, scale: str) -> None:
    """Stores the flags that repeat the command, here or with another launcher."""
    implied = {"scale": scale, "data_dir": data_folder(values.data_dir)}
    arguments = _given(values, but=(*implied, "launcher", "keep_results", "force", "job", *_SLURM))
    arguments += [f"--{name}={value}" for name, value in implied.items() if value]
    lines = [
        f"# sumlab flags, format_version {FORMAT_VERSION}. Paths start from {str(Path.cwd())!r}.",
        f"# There, `sumlab {command} --flagfile=THIS_FILE` repeats the run.",
    ]
    for name in (name for name in values if callable(values[name].value)):
        lines.append(f"# The {name} was a Python function. Add --{name}=FILE.py:NAME for it.")
    for argument in arguments:
        argument = "--delimiter=tab" if argument == "--delimiter=\t" else argument
        # A flag file's lines are stripped, and a line break would start another flag.
        fits = argument == argument.strip() and len(argument.splitlines()) == 1
        lines.append(argument if fits else f"# Add this to the command: {argument!r}")
    with atomic_write(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="backslashreplace")


def _given(values: flags.FlagValues, but: Sequence[str]) -> list[str]:
    arguments = []
    for name in values:
        flag = values[name]
        if not flag.present or name in but or callable(flag.value):
            continue
        if isinstance(flag, flags.MultiFlag):
            arguments += [f"--{name}={item}" for item in flag.value or ()]
        elif isinstance(flag.value, list):
            arguments.append(f"--{name}={','.join(flag.value)}")
        else:
            arguments.append(f"--{name}={flag.value}")
    return arguments
