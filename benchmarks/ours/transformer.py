"""Fine-tuning a PEGASUS small enough for a step to take seconds."""

import jax

from benchmarks.job import Entry, Job
from benchmarks.ours import data, training
from experiments.recipes.pegasus import finetune
from pegasus_gsg.hugging_face.export import export
from sumlab.base.config import override
from sumlab.nn.weights import Blueprint
from sumlab.systems.models import read_system
from sumlab.text.vocab import VocabConfig, load_tokenizer

_SETTINGS = {
    "model.encoder_layers": 4,
    "model.decoder_layers": 4,
    "model.dim": 512,
    "model.feedforward_dim": 2048,
    "model.heads": 8,
    "training.batch_size": 8,
    "training.source_length": 512,
    "training.target_length": 128,
    # These make the model and the update those of the peer.
    "model.attention_bias": True,
    "model.share_dropout_masks": False,
    "training.optimizer.kind": "adam",
    "training.optimizer.learning_rate": 1e-4,
    "training.optimizer.warmup_steps": 0,
    "training.optimizer.decay": "constant",
}
_QUICK = {
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.dim": 16,
    "model.feedforward_dim": 32,
    "model.heads": 2,
    "training.source_length": 32,
}


def prepare(job: Job) -> dict[str, str]:
    examples = data.articles(job)
    vocab = VocabConfig(kind="bpe", size=500 if job.quick else 32_000, max_examples=3000)
    tokenizer = data.vocabulary(vocab, examples)
    settings = _SETTINGS | (_QUICK if job.quick else {}) | {"training.precision": job.precision}
    system = override(finetune("paper", "cnn_dailymail").config, settings)
    training.save_fresh_model(job, system, tokenizer)
    export(job.folder / "model", job.folder / "exported")

    batches, _ = training.choose_batches(job, system.task(tokenizer), system.training, examples)
    work = {
        "batches": batches,
        "tokens": sum(len(ids) for batch in batches for side in batch.values() for ids in side),
        "label_smoothing": system.label_smoothing,
        "learning_rate": system.training.optimizer.learning_rate,
    }
    model = system.model
    return data.publish(
        job,
        work,
        f"{training.describe_batches(batches)} {model.encoder_layers} + {model.decoder_layers} "
        f"layers, {model.dim} wide, {tokenizer.size:,} subwords.",
    )


def train(job: Job) -> Entry:
    return _entry(job, share_masks=False)


def train_with_shared_masks(job: Job) -> Entry:
    return _entry(job, share_masks=True)


def _entry(job: Job, *, share_masks: bool) -> Entry:
    folder = job.folder / "model"
    system = override(read_system(folder), {"model.share_dropout_masks": share_masks})
    task = system.task(load_tokenizer(folder))
    batches = training.load_batches(job, task)
    run, _ = training.trainer(task, system.training, training.load_weights(job), batches)

    def loss_without_dropout(_: None) -> dict[str, list[float]]:
        model = Blueprint(task.init).build(training.load_weights(job))
        total, weight = jax.jit(task.loss)(model, batches[0], None)["loss"]
        return {"losses": [float(total / weight)]}

    units = job.read("work")["tokens"]
    if share_masks:  # Without dropout it is the same model.
        return Entry(run=run, units=units)
    return Entry(run=run, units=units, outputs=loss_without_dropout)
