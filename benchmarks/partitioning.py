"""Compiles PEGASUS's programs for eight GPUs that are not there, and prints what they would need.

    python -m benchmarks.partitioning --sizes base large --output docs/memory.json

With `jax[cuda12]` installed, XLA's GPU compiler needs no card, only a description of one. Without
it, `--compiler=cpu` splits the same programs among simulated devices. That checks the partitioning,
but not a GPU's memory. Nothing is run either way. All of JAX's code around cuDNN's attention is
real, and only the kernel is replaced.
"""

import argparse
import contextlib
import importlib.metadata
import itertools
import json
import math
import re
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from jax.experimental import topologies
from jax.extend.random import threefry2x32_p
from jax.interpreters import mlir

from experiments.recipes import pegasus
from pegasus_gsg.system import PegasusSystem
from pegasus_gsg.task import PegasusTask
from sumlab.base.config import override
from sumlab.decoding.rules import SpecialIds
from sumlab.decoding.search import beam_search
from sumlab.nn.batch import Shape
from sumlab.nn.weights import Blueprint
from sumlab.runs.memory import search_memory, training_memory
from sumlab.runtime.compilation import memory_of
from sumlab.runtime.layout import Layout
from sumlab.training.steps import Steps
from sumlab.training.task import Task

DEVICES = 8
VOCAB_SIZE = 96_103
PROGRAMS = ("training", "validation", "decoding")
LAYOUTS = ("data_parallel", "fully_sharded")
PRECISIONS = ("float32", "bfloat16")
# With so many, the recipe's batch of 256 fits the three quarters of a 40 GB card that JAX takes.
MICROBATCHES = {
    ("base", "float32"): 2,
    ("base", "bfloat16"): 1,
    ("large", "float32"): 4,
    ("large", "bfloat16"): 4,
}
_CARD = "NVIDIA A100-SXM4-40GB"
_DESCRIPTION = f"""
    platform_name: "CUDA"  device_description_str: "{_CARD}"  dnn_version_info {{ major: 9 }}
    gpu_device_info {{
        cuda_compute_capability {{ major: 8 }}  core_count: 108  fpus_per_core: 64
        clock_rate_ghz: 1.41  device_memory_size: 42331013120  memory_bandwidth: 1555200000000
        l2_cache_size: 41943040  shared_memory_per_core: 167936  shared_memory_per_block: 49152
        shared_memory_per_block_optin: 166912  threads_per_warp: 32  threads_per_block_limit: 1024
        threads_per_core_limit: 2048  registers_per_core_limit: 65536
        registers_per_block_limit: 65536  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535
        block_dim_limit_z: 65535
    }}
"""
# Choosing Triton's kernels takes most of the time, and changes the memory by under 1% where that
# was compared. The last two options only save time, after the buffers are assigned.
_GPU_OPTIONS = {
    "xla_gpu_enable_triton_gemm": False,
    "xla_disable_hlo_passes": "triton-softmax-rewriter",
    "xla_gpu_disable_gpuasm_optimizations": True,
    "xla_backend_optimization_level": 0,
}
_METHOD = (
    f"python -m benchmarks.partitioning compiled each program for {DEVICES} of {_CARD}, with no "
    "card present, and ran none. Memory is the bytes on one device by XLA's analysis: arguments, "
    "temporaries and results, less those that share a buffer. Triton's kernels were off, and "
    "short stand-ins replaced cuDNN's attention kernel and Threefry's rounds."
)
_COLLECTIVE = re.compile(
    r"= (.*?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(?:-done)?\((.*)"
)


class Compiled(NamedTuple):
    memory: int  # Bytes on each device.
    temporaries: int  # The part of those that is neither an argument nor a result.
    moved: list[str]  # Collectives on arrays that are neither weights nor sums over the batch.
    cudnn_rows: list[int]  # The different first axes of the arrays that cuDNN's kernels get.
    cacheable: bool  # Whether another process would find it in the compilation cache.


def paper_system(size: str, layout: str, precision: str, **more: Any) -> PegasusSystem:
    settings = {"model.preset": size, "gaps": False, "label_smoothing": 0.1}
    settings |= {"training.microbatches": MICROBATCHES[size, precision]}
    for section in ("training", "search"):
        settings |= {f"{section}.layout": layout, f"{section}.precision": precision}
    return override(override(pegasus.SCALES["paper"].pretrain, settings), more)


def planned(system: PegasusSystem, program: str, devices: int = DEVICES) -> float:
    """What `--dry_run` gives. It has one figure for training and its validation."""
    config = system.training
    if program == "decoding":
        cost = system.cost(VOCAB_SIZE, config.source_length, system.search.max_length)
        return sum(search_memory(cost, system.search, devices).values())
    cost = system.cost(VOCAB_SIZE, config.source_length, config.target_length)
    return sum(training_memory(cost, config, devices).values())


def pegasus_task(system: PegasusSystem, vocab_size: int = VOCAB_SIZE) -> Task:
    tokenizer = mock.Mock(size=vocab_size, byte_lengths=np.ones(vocab_size, int), end_id=1)
    tokenizer.configure_mock(prefix_ids=[], encode=lambda text: [])
    return PegasusTask(system, tokenizer)


def devices_of(compiler: str, count: int = DEVICES) -> Sequence[Any]:
    if compiler == "cpu":
        jax.config.update("jax_num_cpu_devices", count)
        return jax.devices("cpu")
    shape = f"1x1x{count}"
    return topologies.get_topology_desc(
        "", "cuda", target_config=_DESCRIPTION, topology=shape
    ).devices


def compile_program(system: Any, task: Task, program: str, devices: Sequence[Any]) -> Compiled:
    blueprint, config = Blueprint(task.init), system.training
    with _as_gpus(devices) as cudnn_rows:
        if program == "decoding":
            lowered = _search(system, task, blueprint)
        else:
            steps = Steps(task, blueprint, config)
            batch = task.collate([], Shape(steps.rows, config.source_length, config.target_length))
            lowered = (steps.lower if program == "training" else steps.lower_validation)(batch)
        compiled = lowered.compile(None if devices[0].platform == "cpu" else _GPU_OPTIONS)
    return Compiled(
        memory=memory_of(compiled),
        temporaries=compiled.memory_analysis().temp_size_in_bytes,
        moved=_moved(compiled.as_text(), blueprint, len(devices)),
        cudnn_rows=sorted(cudnn_rows),
        cacheable="CustomSPMDPartitioning" not in lowered.as_text(),
    )


def _search(system: Any, task: Task, blueprint: Blueprint) -> Any:
    search, layout = system.search, Layout(system.search.layout)
    weights = {n: jax.ShapeDtypeStruct(s, search.precision) for n, s in blueprint.shapes.items()}
    batch = task.collate(
        [], Shape(layout.rows(search.batch_size), system.training.source_length, 1)
    )
    sources = layout.outline_rows({name: batch[name] for name in ("source", "source_length")})
    model = blueprint.build(layout.outline(weights))
    return beam_search.lower(model, sources, search, SpecialIds(start=0, end=1, unknown=2))


@contextlib.contextmanager
def _as_gpus(devices: Sequence[Any]) -> Iterator[set[int]]:
    """Has the layers take their forms for an A100, and notes what cuDNN is then given."""
    rows: set[int] = set()

    def kernel(context: Any, *operands: Any, **_: Any) -> Any:
        """Needs all of its inputs at once and gives all of its outputs at once, as cuDNN does."""

        def outputs(*inputs: Any) -> Any:
            total = sum(x.sum(dtype=jnp.float32) for x in jax.lax.optimization_barrier(inputs))
            filled = [
                jnp.full(x.shape, total + n, x.dtype) for n, x in enumerate(context.avals_out)
            ]
            return jax.lax.optimization_barrier(filled)

        rows.update(x.shape[0] for x in context.avals_in if x.size)
        return mlir.lower_fun(outputs)(context, *operands)

    for primitive in (cudnn._dot_product_attention_fwd_p, cudnn._dot_product_attention_bwd_p):
        for platform in ("cpu", "cuda"):
            mlir.register_lowering(primitive, kernel, platform)
    mlir.register_lowering(threefry2x32_p, mlir.lower_fun(_short_hash), "cuda")
    card = types.SimpleNamespace(device_kind=_CARD, compute_capability="8.0")
    with (
        mock.patch.multiple(
            jax,
            default_backend=lambda: "gpu",
            devices=lambda: [card],
            local_devices=lambda: devices,
        ),
        mock.patch.object(cudnn, "check_cudnn_version", lambda: 91_000),
    ):
        yield rows


def _short_hash(*words: Any) -> list[Any]:
    """Stands for Threefry, whose rounds take most of the compiler's time and hold no memory."""
    key, other, count, more = jax.lax.optimization_barrier(words[:2]) + words[2:]
    return [(count ^ key) * other + more, (more ^ other) * key + count]


def _moved(program: str, blueprint: Blueprint, devices: int) -> list[str]:
    """The collectives whose arrays have the size of no weight, share of one, or side of one."""
    shapes = [(), *blueprint.shapes.values()]
    sizes = {size for shape in shapes for size in (math.prod(shape), *shape)}
    sizes |= {size // devices for size in sizes if size % devices == 0}
    found = {
        f"{kind} [{shape}]" + " for top_k" * ("top_k" in rest)
        for arrays, kind, rest in _COLLECTIVE.findall(program)
        for shape in re.findall(r"\[([\d,]+)\]", arrays)
        if math.prod(map(int, shape.split(","))) not in sizes
        and (
            kind != "all-reduce" or "," in shape
        )  # XLA joins gradients into one vector to sum them.
    }
    return sorted(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--compiler", choices=("gpu", "cpu"), default="gpu")
    parser.add_argument("--devices", type=int, default=DEVICES)
    for name, values in {
        "sizes": ("base", "large"),
        "precisions": PRECISIONS,
        "layouts": LAYOUTS,
        "programs": PROGRAMS,
    }.items():
        parser.add_argument(f"--{name}", nargs="+", choices=values, default=values)
    parser.add_argument("--set", nargs="+", default=[], metavar="PATH=VALUE")
    parser.add_argument("--output", type=Path, help="A JSON file that the rows are added to.")
    flags = parser.parse_args()
    if flags.output and (flags.set or flags.compiler == "cpu" or flags.devices != DEVICES):
        parser.error("--output records the paper's settings on eight GPUs, so drop the others.")

    jax.config.update("jax_platforms", "cpu")
    devices = devices_of(flags.compiler, flags.devices)
    settings = dict(setting.split("=", 1) for setting in flags.set)
    cases = itertools.product(flags.sizes, flags.precisions, flags.layouts, flags.programs)
    for size, precision, layout, program in cases:
        system = paper_system(size, layout, precision, **settings)
        found = compile_program(system, pegasus_task(system), program, devices)
        case = {"size": size, "precision": precision, "layout": layout, "program": program}
        plan = planned(system, program, len(devices))
        figures = f"{found.memory / 1e9:.2f} GB, planned {plan / 1e9:.2f} GB"
        print(*case.values(), f"{figures}; activations moved: {found.moved or 'none'}", flush=True)
        if flags.output:
            _record(flags.output, case, found._asdict())


def _record(path: Path, case: dict[str, str], figures: dict[str, Any]) -> None:
    """Replaces one row, since all of them take about twenty minutes."""
    rows = json.loads(path.read_text())["rows"] if path.exists() else []
    rows = [row for row in rows if not case.items() <= row.items()] + [case | figures]
    names = ("jax", "jaxlib", "jax-cuda12-pjrt", "flax", "optax")
    versions = {name: importlib.metadata.version(name) for name in names}
    about = {"format_version": 1, "method": _METHOD, "versions": versions}
    lines = ",\n".join(f"    {json.dumps(row)}" for row in rows)
    path.write_text(f'{json.dumps(about, indent=2)[:-2]},\n  "rows": [\n{lines}\n  ]\n}}\n')


if __name__ == "__main__":
    main()
