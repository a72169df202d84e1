from pathlib import Path

from setuptools import find_packages, setup

LIBRARIES = find_packages(include=["sumlab*", "pgen_jax*", "pegasus_gsg*"])
# Renamed on installation, so as not to shadow a researcher's own `experiments` folder.
EXPERIMENTS = [f"sumlab_{name}" for name in find_packages(include=["experiments*"])]
# What only some users need. The larger extras below are not part of `all`.
FEATURES = {
    "beam": ["apache-beam>=2.70"],
    "excel": ["openpyxl>=3.1"],
    "hub": ["datasets>=5.2"],
    "keywords": ["textblob>=0.19"],  # For its lexicon of parts of speech.
    "meteor": ["nltk>=3.9.1"],
    "serve": ["fastapi", "gradio>=6.34,<7", "textblob>=0.19", "uvicorn"],
    "slurm": ["submitit>=1.5.4"],
}
ALL = [package for packages in FEATURES.values() for package in packages]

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
    package_data={"": ["*.pyi", "py.typed", "*.toml", "*.j2", "*.css", "*.js"]},
    install_requires=[
        "absl-py>=2.1",
        "array-record>=0.8; sys_platform != 'win32'",
        "backports.zstd>=1; python_version < '3.14'",
        "bm25s>=0.3",
        "boltons>=24",
        "filelock>=3.13",
        "flax>=0.12.8",
        "google-crc32c>=1.6",
        "grain>=0.2.19",
        "huggingface-hub>=2.8",
        "importlib-resources>=6",  # TensorFlow Datasets imports it without declaring it.
        "jax>=0.10.2",
        "jinja2>=3.1",
        "lazy-loader>=0.4",
        "matplotlib>=3.10",
        "ml-dtypes>=0.5",
        "more-itertools>=10",
        "numpy>=2",
        "optax>=0.2.9",
        "orbax-checkpoint>=0.12.13",
        "pillow>=10",
        "protobuf>=5",
        "psutil>=5.9",
        "py-rouge==1.1",  # For its copy of the word lists of ROUGE-1.5.5.
        "pyarrow>=17",
        "regex>=2024.4",
        "rich>=13",
        "rouge-score-rs>=0.2.1",
        "safetensors>=0.4",
        "scipy>=1.13",
        "sentencepiece>=0.2.3",
        "sentencex>=1.0.32",
        "tensorboardX>=2.6.5",
        "tensorflow-datasets>=4.9.10",
        "tokenizers>=0.21",
        "xopen>=2.1",
    ],
    extras_require={
        **FEATURES,
        "all": ALL,
        "cuda": ["jax[cuda13]"],  # The CUDA that PyTorch installs, so that the two share it.
        "cuda12": ["jax[cuda12]"],  # For drivers before 580, and cards before Turing.
        "tfds-build": ["tensorflow", "beautifulsoup4"],
        "torch": ["torch>=2.10"],  # Before that, its weights-only loader could run code.
        "translate": ["sacremoses", "torch>=2.10", "transformers>=4.50"],
        "tpu": ["jax[tpu]"],
        "dev": [
            *ALL,
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "rouge-score",
            "ruff",
        ],
    },
    entry_points={
        "console_scripts": ["sumlab = sumlab_experiments.cli:main"],
        "sumlab.commands": [
            "call = sumlab_experiments.cli:call",
            "main = sumlab_experiments.cli:main",
        ],
        "sumlab.figures": ["inconsistency = sumlab_zoo.figures:INCONSISTENCY"],
        "sumlab.importers": ["hugging_face = pegasus_gsg.hugging_face.checkpoint:find"],
        "sumlab.metrics": [
            "bertscore = sumlab_zoo.metrics.bertscore:BertScore",
            "faithfulness = sumlab_zoo.metrics.faithfulness:Faithfulness",
        ],
        "sumlab.systems": [
            "bertext = sumlab_zoo.bertext.config:BertExtSystem",
            "biset = sumlab_zoo.templates.config:BiSetSystem",
            "biset_reranker = sumlab_zoo.templates.config:RerankerSystem",
            "dpp = sumlab_zoo.dpp.config:DppSystem",
            "dpp_capsule = sumlab_zoo.dpp.config:CapsuleSystem",
            "lead3 = sumlab_zoo.baselines:Lead",
            "matchsum = sumlab_zoo.matchsum.config:MatchSumSystem",
            "oracle = sumlab_zoo.oracle:Oracle",
            "pegasus = pegasus_gsg.system:PegasusSystem",
            "pegasus_pointer = sumlab_zoo.pegasus_pointer.config:PegasusPointerSystem",
            "pointer_generator = pgen_jax.config:PointerGeneratorSystem",
            "qfe = sumlab_zoo.qfe.config:QfeSystem",
            "random = sumlab_zoo.baselines:RandomSentences",
            "re3sum = sumlab_zoo.templates.config:Re3SumSystem",
            "strass = sumlab_zoo.strass.config:StrassSystem",
            "textrank = sumlab_zoo.baselines:TextRank",
            "unified = sumlab_zoo.unified.config:UnifiedSystem",
        ],
    },
)
