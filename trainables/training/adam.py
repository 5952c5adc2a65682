"""Adam and AdamW on torch's fused kernel.

torch's optimizer classes import its compiler, which takes a third of a worker's start.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

BETAS, EPSILON = (0.9, 0.999), 1e-8


class Adam:
    """`state` has the moments and the step count of each parameter that has moved, by index."""

    def __init__(
        self, parameters: Sequence[nn.Parameter], weight_decay: float, decoupled: bool
    ) -> None:
        self._parameters, self._weight_decay, self._decoupled = parameters, weight_decay, decoupled
        self.state: dict[int, dict[str, Tensor]] = {}

    def state_of(self, index: int) -> dict[str, Tensor]:
        """The kernel walks a parameter and its moments in memory order, so they share a layout."""
        if index not in self.state:
            parameter = self._parameters[index]
            self.state[index] = {
                "step": parameter.new_zeros((), dtype=torch.float32),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        return self.state[index]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update the parameters that have gradients, and clear those."""
        gradients = {i: p.grad for i, p in enumerate(self._parameters) if p.grad is not None}
        states = list(map(self.state_of, gradients))
        adam(
            params=[self._parameters[index] for index in gradients],
            grads=list(gradients.values()),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            decoupled_weight_decay=self._decoupled,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=EPSILON,
            maximize=False,
        )
        for parameter in self._parameters:
            parameter.grad = None
