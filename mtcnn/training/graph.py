"""The losses, written once. MXNet runs this code to build a symbol, PyTorch to compute."""

from typing import Protocol

from mtcnn.nets import forward
from mtcnn.nets.layers import BOX, LANDMARKS, SCORE
from mtcnn.runtime.arrays import Array, Tensor

# Hard examples are picked within groups of this many samples, so the number of devices cannot change the choice.
GROUP = 32
# Box and landmark errors count quadratically up to this share of the window, and linearly beyond.
HUBER_KNEE = 0.05
# Where a net rates its own box, a face's label rises from 0 to its full value between these overlaps.
POOR_BOX, GOOD_BOX = 0.35, 0.7


class Ops(forward.Ops, Protocol):
    """The operators that the two frameworks spell differently."""

    def working_precision(self, x: Tensor) -> Tensor: ...
    def full_precision(self, x: Tensor) -> Tensor: ...
    def part(self, x: Tensor, axis: int, span: slice) -> Tensor: ...
    def join(self, parts: list[Tensor], axis: int) -> Tensor: ...
    def constant(self, x: Tensor) -> Tensor: ...
    def softplus(self, x: Tensor) -> Tensor: ...
    def maximum(self, a: Tensor, b: Tensor) -> Tensor: ...

    def greater(self, a: Tensor, b: Tensor) -> Tensor:
        """1.0 where a > b, else 0.0. It broadcasts."""

    def scale(self, x: Tensor, factor: Tensor) -> Tensor:
        """A product that broadcasts."""

    def gram(self, x: Tensor, rows: int) -> Tensor:
        """x @ x.T"""

    def add_product(self, x: Tensor, a: Tensor, columns: int, x_factor: float, product_factor: float) -> Tensor:
        """x_factor * x + product_factor * a @ x"""


def goal_columns(outputs: int) -> tuple[slice, slice, slice]:
    """A row of goals: each output's target, each output's weight in the loss, and how many of its group to keep."""
    return slice(0, outputs), slice(outputs, 2 * outputs), slice(2 * outputs, 2 * outputs + 1)


def losses(ops: Ops, predicted: Tensor, goals: Tensor, outputs: int, rates_own_box: bool) -> tuple[Tensor, Tensor]:
    """The (N, outputs) terms whose sum is the loss, and (N, 2 * outputs + 1) terms for `summarise`.

    The weights come from the host. They hold the task masks, and are already divided by each task's count.
    """
    targets, weights, quotas = (ops.part(goals, 1, span) for span in goal_columns(outputs))
    regressed = slice(BOX.start, outputs)

    logits, labels = ops.part(predicted, 1, SCORE), ops.part(targets, 1, SCORE)
    if rates_own_box:
        overlap = _overlap(ops, ops.part(ops.constant(predicted), 1, BOX), ops.part(targets, 1, BOX))
        has_box = ops.part(weights, 1, slice(BOX.start, BOX.start + 1)).sign()
        labels = labels * (1 - has_box * ((GOOD_BOX - overlap) / (GOOD_BOX - POOR_BOX)).clip(0, 1))
    log_loss = ops.softplus(logits) - logits * labels
    miss = (ops.constant(logits).sigmoid() - labels).abs()
    hardness = miss * ops.part(weights, 1, SCORE)
    harder = ops.greater(hardness.reshape((-1, 1, GROUP)), hardness.reshape((-1, GROUP, 1))).sum(axis=2)
    hardest = ops.constant(ops.greater(quotas, harder.reshape((-1, 1))))

    errors = ops.part(predicted, 1, regressed) - ops.part(targets, 1, regressed)
    pull = ops.constant(errors).clip(-HUBER_KNEE, HUBER_KNEE)
    huber = pull * (errors - 0.5 * pull) / HUBER_KNEE

    correct = (0.5 - miss).sign().clip(0, 1) * ops.part(weights, 1, SCORE)
    measured = ops.join([ops.constant(log_loss), ops.constant(errors).square()], 1) * weights
    return ops.join([log_loss * hardest, huber], 1) * weights, ops.constant(ops.join([measured, weights, correct], 1))


def _overlap(ops: Ops, a: Tensor, b: Tensor) -> Tensor:
    """(N, 1) IoU of the boxes that two sets of (N, 4) offsets make of one window."""

    def area(near: Tensor, far: Tensor) -> Tensor:
        sides = (1 + far - near).clip(1e-3, 1e3)
        return ops.part(sides, 1, slice(0, 1)) * ops.part(sides, 1, slice(1, 2))

    a_near, a_far, b_near, b_far = (ops.part(it, 1, span) for it in (a, b) for span in (slice(0, 2), slice(2, 4)))
    shared = area(ops.maximum(a_near, b_near), -ops.maximum(-a_far, -b_far))
    return shared / (area(a_near, a_far) + area(b_near, b_far) - shared)


def summarise(sums: Array) -> dict[str, float]:
    """Column sums of the second result of `losses` -> the figures of the log line."""
    outputs = len(sums) // 2
    measured, weights = sums[:outputs], sums[outputs:-1]
    figures = {"Accuracy": float(sums[-1] / max(weights[0], 1e-30))}
    for name, span in {"LogLoss": SCORE, "BBOX_MSE": BOX, "LANDMARK_MSE": LANDMARKS}.items():
        if span.stop <= outputs:
            figures[name] = float(measured[span].sum() / max(weights[span].sum(), 1e-30))
    return figures
