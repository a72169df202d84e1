from pathlib import Path

from setuptools import find_packages, setup

LIBRARIES = find_packages(include=["sumlab*", "pgen_jax*", "pegasus_gsg*"])
# Renamed on installation, so as not to shadow a researcher's own `experiments` folder.
EXPERIMENTS = [f"sumlab_{name}" for name in find_packages(include=["experiments*"])]

setup(
    name="sumlab",
    version="0.1.0",
    description="The pointer-generator, PEGASUS and their relatives, in JAX and Flax",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license_expression="Apache-2.0",
    python_requires=">=3.11",
    packages=LIBRARIES + EXPERIMENTS,
    package_dir={"sumlab_experiments": "experiments"},
    package_data={"": ["*.pyi", "py.typed", "*.toml", "*.j2"]},
    install_requires=[
        "absl-py>=2.1",
        "filelock>=3.13",
        "flax>=0.12.8",
        "grain>=0.2.19",
        "jax>=0.10.2",
        "jinja2>=3.1",
        "lazy-loader>=0.4",
        "numpy>=2",
        "optax>=0.2.9",
        "orbax-checkpoint>=0.12.13",
        "rich>=13",
        "rouge-score-rs>=0.2.1",
        "safetensors>=0.4",
        "sentencepiece>=0.2",
        "sentencex>=1.0.32",
        "tensorboardX>=2.6.5",
        "xopen>=2.1",
    ],
    extras_require={
        "cuda": ["jax[cuda12]"],
        "tpu": ["jax[tpu]"],
        "dev": [
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "rouge-score",
            "ruff",
        ],
    },
    entry_points={
        "console_scripts": ["sumlab = sumlab_experiments.cli:main"],
        "sumlab.systems": [
            "lead3 = sumlab_zoo.lead:Lead",
            "pegasus = pegasus_gsg.config:PegasusSystem",
            "pointer_generator = pgen_jax.config:PointerGeneratorSystem",
        ],
    },
)
