"""The training loop, with learning rate warm-up, early stopping and a final decay."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from saddlecut.nn.config import TrainingConfig
from saddlecut.nn.threads import limit_torch_threads
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.progress import start_stage, update_progress

_WARM_UP_STEPS = 20
_EARLY_STOPPING_ROUNDS = 2
_MIN_RELATIVE_IMPROVEMENT = 0.02
# The final fraction of the steps, over which the learning rate decays to zero.
_DECAY_FRACTION = 1 / 3
# Every loss is about 1 for an untrained network, and varies between batches by less than this.
_MAX_LOSS_NOISE = 0.5
# With fewer parameters than this per thread, another thread slows training down.
_MIN_PARAMETERS_PER_THREAD = 200_000


def make_divergence_error(reason: str) -> ValueError:
    """Return the error for a failed training run."""
    return ValueError(
        f"Training diverged or stopped too early: {reason}. Set learning_rate, hidden and max_steps to None, "
        "or try a lower learning_rate or another random_state."
    )


@contextmanager
def translate_memory_error(device: torch.device) -> Iterator[None]:
    """Replace PyTorch's out-of-memory error inside the block by a ValueError that says what to change."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ValueError(
            f"device='{device}' ran out of memory while training SpectralNet. Use device='cpu', set narrower hidden "
            "layers, or fit a sample of the rows and predict the others."
        ) from error


@dataclass
class Trainer:
    """The state that the stages of one fit share, and each stage's configuration and losses."""

    device: torch.device
    n_threads: int
    rng: np.random.Generator
    configs: dict[str, TrainingConfig] = field(default_factory=dict)
    loss_curves: dict[str, Floats] = field(default_factory=dict)

    def to_tensor(self, array: Floats | Ints) -> Tensor:
        """Return `array` as a tensor on the training device."""
        return torch.as_tensor(array, device=self.device)

    def get_diagnostics(self) -> dict[str, Any]:
        """Return the device, the thread count and each stage's hyperparameters, for `diagnostics_`."""
        diagnostics: dict[str, Any] = {"device": str(self.device), "threads": self.n_threads}
        for stage, config in self.configs.items():
            diagnostics[stage] = config.architecture._asdict() | {
                "batch": config.batch_size,
                "learning_rate": config.learning_rate,
                "steps": len(self.loss_curves[stage]),
            }
        return diagnostics

    def minimize_loss(
        self, stage: str, network: nn.Module, compute_batch_loss: Callable[[], Tensor], config: TrainingConfig
    ) -> None:
        """Run Adam on `compute_batch_loss()` until it stops improving, then decay the learning rate to zero."""
        stage_title = stage.replace("_", " ")
        start_stage(f"Training: {stage_title}")
        parameters = list(network.parameters())
        optimizer = _Adam(parameters)
        losses = torch.empty(config.max_steps, device=self.device)
        n_parameters = sum(parameter.numel() for parameter in parameters)
        n_threads = int(np.clip(n_parameters // _MIN_PARAMETERS_PER_THREAD, 1, self.n_threads))
        step = 0
        n_steps = config.max_steps
        best_loss = np.inf
        n_stale_rounds = 0
        with limit_torch_threads(n_threads), torch.enable_grad():
            while step < n_steps:
                loss = compute_batch_loss()
                lr_factor = min((step + 1) / _WARM_UP_STEPS, 1, (n_steps - step) / (_DECAY_FRACTION * n_steps))
                optimizer.step(torch.autograd.grad(loss, parameters), lr_factor * config.learning_rate)
                losses[step] = loss.detach()
                step += 1
                if step % config.eval_interval and step < n_steps:
                    continue
                # Losses are read only here, since each read synchronizes with the GPU.
                mean_loss = float(losses[max(step - config.eval_interval, 0) : step].mean())
                has_increased = step == n_steps and mean_loss > 2 * float(losses[0]) + _MAX_LOSS_NOISE
                if has_increased or not np.isfinite(mean_loss):
                    raise make_divergence_error(f"the {stage_title} loss went from {losses[0]:.3g} to {mean_loss:.3g}")
                if mean_loss < best_loss * (1 - _MIN_RELATIVE_IMPROVEMENT) - config.min_delta:
                    best_loss = mean_loss
                    n_stale_rounds = 0
                else:
                    n_stale_rounds += 1
                if n_stale_rounds == _EARLY_STOPPING_ROUNDS:
                    n_steps = min(n_steps, round(step / (1 - _DECAY_FRACTION)))
                update_progress(step / n_steps)
        self.configs[stage] = config
        self.loss_curves[stage] = losses[:step].cpu().numpy().copy()


# The class `torch.optim.Adam` imports PyTorch's compiler on first use, which takes a fit of 1,000 rows from 0.95 s to
# 2.2 s and creates a cache directory. Later fits are 5% slower.
class _Adam:
    """The state for PyTorch's functional Adam."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self.parameters = [parameter.data for parameter in parameters]
        self.first_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.step_counts = [torch.zeros((), dtype=torch.float32, device=parameter.device) for parameter in parameters]

    def step(self, gradients: tuple[Tensor, ...], learning_rate: float) -> None:
        adam(
            params=self.parameters,
            grads=[gradient.contiguous() for gradient in gradients],  # the fused kernel ignores strides
            exp_avgs=self.first_moments,
            exp_avg_sqs=self.second_moments,
            max_exp_avg_sqs=[],
            state_steps=self.step_counts,
            fused=True,
            lr=learning_rate,
            beta1=0.9,
            beta2=0.99,
            eps=1e-8,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
