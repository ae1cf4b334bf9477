import pytest

import artbench
from support import TINY


@pytest.fixture
def model_file(pictures, tmp_path):
    return artbench.fit(pictures, TINY, tmp_path / "model.safetensors", device="cpu").path
