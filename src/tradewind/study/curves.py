"""Learning curves for TensorBoard."""

from pathlib import Path

from tradewind.errors import require
from tradewind.strategy.model import Model


def to_tensorboard(model: Model, folder: Path) -> None:
    """One series for each agent and curve. The step is the percentage of training done."""
    with require("tensorboardX", "tensorboard").SummaryWriter(str(folder)) as writer:
        for learner in model.learners:
            for name, curve in learner.curves.items():
                for point, value in enumerate(curve, 1):
                    writer.add_scalar(f"{learner.agent}/{name}", value, 100 * point // len(curve))
