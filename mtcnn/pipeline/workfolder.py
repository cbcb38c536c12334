"""The work folder: where each result lies, what the run remembers, and who may write."""

import json
import os
import shlex
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mtcnn.nets.families import DEFAULT_FAMILY, FAMILIES, PAPER
from mtcnn.nets.layers import Stage
from mtcnn.nets.recipes import PRESET_NAMES, TUNING, Recipe
from mtcnn.nets.weights import BUILT_IN, SHIPPED_NAME, Net, load_nets, weights_file
from mtcnn.runtime.errors import MtcnnError, UsageError, check_version
from mtcnn.runtime.files import locked, write_whole

FORMAT_VERSION = 2
SAMPLE = "built-in sample"


@dataclass(frozen=True)
class RunSettings:
    """Later commands inherit these. None means not given.

    An empty `data` means the built-in sample, and an empty `init` random weights.
    """

    data: list[str] | None = None
    images: str | None = None
    classes: list[str] | None = None
    preset: str | None = None
    seed: int | None = None
    init: str | None = None
    family: str | None = None

    @classmethod
    def given(
        cls,
        data: list[Path] | None,
        images: Path | None,
        classes: list[str] | None,
        preset: str | None,
        seed: int | None,
        init: Path | None,
        family: str | None,
    ) -> RunSettings:
        """From the options as the user typed them."""
        is_sample = data == [Path("sample")] and not Path("sample").exists()
        sources = None if data is None else [] if is_sample else [os.path.abspath(path) for path in data]
        start = (
            ({name: name for name in BUILT_IN} | {"random": ""}).get(str(init), os.path.abspath(init)) if init else None
        )
        return cls(sources, os.path.abspath(images) if images else None, classes, preset, seed, start, family)

    def over(self, earlier: RunSettings) -> RunSettings:
        if self.data is not None and self.data != earlier.data:
            earlier = replace(earlier, images=None, classes=None)  # They described the earlier data.
        return replace(earlier, **{name: value for name, value in asdict(self).items() if value is not None})

    def with_family(self, stage: str, asked: str | None) -> RunSettings:
        """The starting weights decide the family. `asked` is what this command said, which must agree."""
        start = self.starting_net(stage)
        family = start.stage.family if start else self.family or DEFAULT_FAMILY
        if asked not in (None, family):
            raise UsageError(
                f"--init {self.init} is of the {family} family, not the {asked} one; start from other weights, "
                "or add --init random"
            )
        if family not in FAMILIES:
            raise MtcnnError(f"this release has no recipe for the {family} family; it trains {' and '.join(FAMILIES)}")
        return replace(self, family=family)

    def stage(self, name: str) -> Stage:
        start = self.starting_net(name)
        return start.stage if start else FAMILIES[self.family or DEFAULT_FAMILY].stages[name]

    @property
    def tunes_apart(self) -> bool:
        """Whether starting weights would change the recipes."""
        return self.preset in (None, "quick") and TUNING in FAMILIES[self.family or DEFAULT_FAMILY].presets

    def recipe(self, stage: str) -> Recipe:
        preset = TUNING if self.init and self.tunes_apart else self.preset or "quick"
        return FAMILIES[self.family or DEFAULT_FAMILY].presets[preset][stage]

    def starting_net(self, stage: str) -> Net | None:
        try:
            return load_nets(self.init, [stage])[0] if self.init else None
        except MtcnnError as error:
            raise MtcnnError(f"this run's --init cannot be read; give another, or --init random: {error}") from error


@dataclass(frozen=True)
class WorkFolder:
    root: Path

    @property
    def weights(self) -> Path:
        return self.root / "weights"

    @property
    def scout(self) -> Path:
        return self.root / ".scout"

    @property
    def checksums(self) -> Path:
        return self.root / ".checksums"

    def has_net(self, stage: str) -> bool:
        return weights_file(self.weights, stage).exists()

    def holds(self, init: str | None) -> bool:
        return bool(init) and Path(init or "").resolve() == self.weights.resolve()

    def store(self, stage: str) -> Path:
        return self.root / "crops" / f"{stage}.lmdb"

    def checkpoint(self, stage: str) -> Path:
        return self.root / "checkpoints" / f"{stage}.safetensors"

    def logs(self, stage: str) -> Path:
        return self.root / "logs" / stage

    def write_sample(self) -> Path:
        """The built-in sample's list of labels. It is made aside, so it never lands on the user's own files."""
        from mtcnn.datasets.sample import PICTURE, write_sample

        folder, aside = self.root / "sample", self.root / ".sample.partial"
        if not folder.exists():
            write_sample(aside)
            aside.rename(folder)
        if not all((folder / name).exists() for name in ("label.txt", PICTURE)):
            raise MtcnnError(f"{folder} is not the {SAMPLE}; move it away, or use another --workdir")
        return folder / "label.txt"

    def command(self, *words: str) -> str:
        return shlex.join(["mtcnn", *words, "--workdir", str(self.root)])

    def remembered(self) -> RunSettings:
        path = self.root / "run.json"
        if not path.exists():
            return RunSettings()
        try:
            content = json.loads(path.read_bytes())
            check_version(path, version := content.pop("format_version"), FORMAT_VERSION)
            settings = RunSettings(**content)
            if settings.preset not in (None, *PRESET_NAMES) or not isinstance(settings.family, str | None):
                raise KeyError("preset")
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
            raise MtcnnError(
                f"{path} is damaged or is another program's; move it away and give --data, --preset and --seed again, "
                "or use another --workdir"
            ) from error
        if version == 1:  # It knew one family, whose weights were the shipped ones.
            init = PAPER.name if settings.init == SHIPPED_NAME else settings.init
            return replace(settings, family=PAPER.name, init=init)
        return settings

    def remember(self, settings: RunSettings) -> None:
        if self.holds(settings.init):  # Training replaces those weights, so they can be a start only once.
            settings = replace(settings, init=self.remembered().init)
        if settings != self.remembered():
            write_whole(
                self.root / "run.json",
                json.dumps({"format_version": FORMAT_VERSION} | asdict(settings), indent=1).encode(),
            )

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.root / ".lock", f"another run is using {self.root}; wait for it, or use another --workdir")


def is_toy(net: Net) -> bool:
    return any(source["format"] == SAMPLE for source in net.provenance.get("data", []))
