import shutil

import pytest
from kill_and_resume import COMMANDS, disturb


@pytest.mark.usefixtures("toy_run")  # It leaves the kernels compiled, which would otherwise skew the first timing.
@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "train"])  # The pipeline trains on that engine.
def test_a_killed_command_ends_equal_to_an_undisturbed_one(name, tmp_path, sample):
    shutil.copytree(sample, tmp_path / "sample")
    for ended, expected in disturb(name, tmp_path, kills=2 if name == "detect" else 1):
        assert ended == expected
