"""The one rule by which a step keeps, resumes or makes its result, or refuses to touch it."""

import json
from collections.abc import Callable
from dataclasses import MISSING, asdict, dataclass, fields
from enum import Enum, auto
from pathlib import Path
from typing import Any

from mtcnn.nets.families import PAPER
from mtcnn.nets.recipes import Cropping, Schedule
from mtcnn.runtime.errors import MtcnnError, differences


class Overwrite(Enum):
    """Which earlier results a step may replace."""

    NOTHING = auto()
    STALE = auto()
    ALL = auto()


class Action(Enum):
    KEEP = auto()
    RESUME = auto()
    MAKE = auto()


@dataclass(frozen=True)
class Result:
    """What a store, a checkpoint or a weights file says of itself."""

    path: Path
    inputs: dict[str, Any]
    short: bool = False  # It is right as far as it goes, but must be made again to be all that was asked for.


@dataclass(frozen=True)
class Request:
    """What a result is to be made from. A result that is older than one of the inputs was made with its default."""

    inputs: dict[str, Any]
    defaults: dict[str, Any]

    @classmethod
    def of(cls, inputs: dict[str, Any], recipe: Cropping | Schedule) -> Request:
        values = {f"recipe.{name}": value for name, value in asdict(recipe).items()}
        defaults = {f"recipe.{it.name}": it.default for it in fields(recipe) if it.default is not MISSING}
        defaults |= {"--family": PAPER.name} if "--family" in inputs else {}
        return cls(*json.loads(json.dumps([inputs | values, defaults])))  # As they will be read back.

    @property
    def recipe(self) -> dict[str, Any]:
        return {name: value for name, value in self.inputs.items() if name.startswith("recipe.")}

    def changes_since(self, result: Result) -> str:
        return differences(self.defaults | result.inputs, self.inputs)


def decide(
    request: Request,
    read_unfinished: Callable[[], Result | None],
    read_finished: Callable[[], Result | None],
    overwrite: Overwrite,
) -> Action:
    """A result is read only if the answer depends on it, so a damaged one can be overwritten."""
    try:
        unfinished = read_unfinished()
    except MtcnnError:
        if overwrite is Overwrite.NOTHING:
            raise
        unfinished = None
    # Even when overwriting: starting afresh would only repeat the same work.
    if unfinished and not request.changes_since(unfinished):
        return Action.MAKE if unfinished.short else Action.RESUME
    if overwrite is Overwrite.ALL or not (earlier := read_finished() or unfinished):
        return Action.MAKE
    if not (changes := request.changes_since(earlier)):
        return Action.MAKE if earlier.short else Action.KEEP
    if overwrite is Overwrite.STALE:
        return Action.MAKE
    raise MtcnnError(
        f"{earlier.path} was made with other inputs ({changes}); "
        "add --overwrite to replace it, or use another --workdir"
    )
