"""Orbax checkpoints: the latest, to resume from, and the best on validation."""

from pathlib import Path

import jax
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from sumlab.training.steps import TrainState


def _validation_loss(metrics: dict[str, float]) -> float:
    return metrics["loss"]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        keep = [
            policies.LatestN(1),
            policies.BestN(get_metric_fn=_validation_loss, reverse=True, n=1),
        ]
        options = ocp.CheckpointManagerOptions(
            best_fn=_validation_loss,
            best_mode="min",
            preservation_policy=policies.AnyPreservationPolicy(keep),
            enable_async_checkpointing=False,  # So that a failed write fails the job, at once.
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    @property
    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    @property
    def best_step(self) -> int:
        return self._manager.best_step() or 0

    def metrics(self, step: int) -> dict[str, float]:
        return dict(self._manager.metrics(step))

    def save(self, step: int, state: TrainState, validation: dict[str, float]) -> None:
        arguments = ocp.args.StandardSave(state._asdict())
        self._manager.save(step, args=arguments, metrics=validation, force=True)

    def restore(self, step: int, like: TrainState) -> TrainState:
        """Restores onto the devices of `like`, whichever ones saved it."""
        target = jax.tree.map(ocp.utils.to_shape_dtype_struct, like._asdict())
        return TrainState(**self._manager.restore(step, args=ocp.args.StandardRestore(target)))

    def close(self) -> None:
        self._manager.close()
