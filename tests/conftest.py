import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from artbench.regimes import REGIMES
from support import TINY, write_class_folders

pytest_plugins = ["browsing", "fetch.fixtures", "plugins.fixtures"]

# So that every x86 machine tests in fp32. The tests of bf16 lift this for processes of their own.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def quick_garbage_collection():
    """Each trained fold collects garbage, and would spend most of its time on the objects of pytest and torch."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, request):
    """Each test has its own caches, key and working folder. Slow tests share the weights that they download."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setenv("ARTBENCH_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("ARTBENCH_SIGNING_KEY", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    folder = os.environ.get("ARTBENCH_TEST_DATA")
    if not folder:
        pytest.skip("ARTBENCH_TEST_DATA does not point at the real images and label files")
    return (Path(pytestconfig.invocation_params.dir) / folder).resolve()


@pytest.fixture
def pictures(tmp_path):
    """A folder task of three classes that differ in colour, 20 pictures each."""
    return write_class_folders(tmp_path / "pictures")


@pytest.fixture
def run_tiny(pictures):
    """`artbench.run` with a model that trains in milliseconds."""
    import artbench

    def run(**options):
        defaults = {"task": pictures, "model": TINY, "regime": "ots", "device": "cpu"}
        epochs = {"max_epochs": 5} if getattr(REGIMES.get(options.get("regime", "ots")), "uses_optimizer", 0) else {}
        return artbench.run(**defaults | epochs | options)

    return run
