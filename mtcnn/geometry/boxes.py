"""Box arithmetic, and the one pixel convention.

A box is (x1, y1, x2, y2) in continuous coordinates: pixel (0, 0) covers (0, 0, 1, 1), and a width is x2 - x1.
The functions take NumPy arrays or PyTorch tensors, and zero boxes is ordinary input.
"""

from mtcnn.runtime.arrays import Tensor


def sizes(boxes: Tensor) -> Tensor:
    """(..., 4) -> (..., 2) widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def long_sides(boxes: Tensor) -> Tensor:
    size = sizes(boxes)
    return size[..., 0].clip(min=size[..., 1])


def areas(boxes: Tensor) -> Tensor:
    size = sizes(boxes)
    return size[..., 0] * size[..., 1]


def intersections(a: Tensor, b: Tensor) -> Tensor:
    """Shared area of (..., 4) boxes that broadcast against each other."""
    width, height = (
        (a[..., axis + 2].clip(max=b[..., axis + 2]) - a[..., axis].clip(min=b[..., axis])).clip(min=0)
        for axis in (0, 1)
    )
    return width * height


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of boxes that broadcast; `iou(a[:, None], b)` gives all pairs."""
    shared = intersections(a, b)
    return shared / (areas(a) + areas(b) - shared).clip(min=1e-12)


def apply_offsets(windows: Tensor, offsets: Tensor) -> Tensor:
    """Move the corners of (N, 4) windows by (N, 4) fractions of their size."""
    return windows + (offsets.reshape(-1, 2, 2) * sizes(windows)[:, None]).reshape(-1, 4)


def offsets_to(windows: Tensor, boxes: Tensor) -> Tensor:
    """The inverse of `apply_offsets`."""
    return ((boxes - windows).reshape(-1, 2, 2) / sizes(windows)[:, None]).reshape(-1, 4)


def place_points(windows: Tensor, fractions: Tensor) -> Tensor:
    """(N, K, 2) fractions of (N, 4) windows -> pixels."""
    return windows[:, None, :2] + fractions * sizes(windows)[:, None]


def points_within(windows: Tensor, points: Tensor) -> Tensor:
    """The inverse of `place_points`."""
    return (points - windows[:, None, :2]) / sizes(windows)[:, None]


def grow(boxes: Tensor, margins: Tensor) -> Tensor:
    """Move every edge of (N, 4) boxes outwards by (N, 2) pixels."""
    grown = boxes + 0
    grown[:, :2] -= margins
    grown[:, 2:] += margins
    return grown


def square(boxes: Tensor) -> Tensor:
    """The square on each box's centre and long side, of at least one pixel."""
    return grow(boxes, (long_sides(boxes).clip(min=1)[:, None] - sizes(boxes)) / 2)


def clip_to(boxes: Tensor, width: int, height: int) -> Tensor:
    clipped = boxes.clip(min=0)
    clipped[:, 0::2] = clipped[:, 0::2].clip(max=width)
    clipped[:, 1::2] = clipped[:, 1::2].clip(max=height)
    return clipped


def with_context(windows: Tensor, context: float) -> Tensor:
    """Each window, `context` times as large on the same centre."""
    return windows if context == 1 else grow(windows, (context - 1) / 2 * sizes(windows))
