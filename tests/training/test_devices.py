"""Choosing a device. No GPU is needed: nvidia-smi is a script, and torch.cuda is patched."""

import os
import sys

import pytest
import torch

import artbench
from artbench import ArtbenchError
from artbench.training import devices, nvidia
from artbench.training.devices import choose_device
from support import TINY

NVIDIA_SMI = """\
#!/bin/sh
case "$1" in
    --list-gpus) echo "GPU 0: {name} (UUID: GPU-aa11)"; echo "GPU 1: NVIDIA B200 (UUID: GPU-bb22)" ;;
    --id=0) echo "{capability}" ;;
    --id=1) echo 10.0 ;;
    *) echo "| NVIDIA-SMI 1.2   Driver Version: 1.2   CUDA {label}: {driver} |" ;;
esac
"""
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nSearch for it"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for nvidia-smi is a shell script")


def install(tag, torch_release="2.13.0", torchvision_release="0.28.0"):
    packages = f"torch=={torch_release}+{tag} torchvision=={torchvision_release}+{tag}"
    return f"pip install {packages} --index-url https://download.pytorch.org/whl/{tag}"


class Machine:
    """It starts with no card, and with torch 2.13.0 for CUDA 13."""

    def __init__(self, folder, patch):
        self._script, self._patch = folder / "nvidia-smi", patch
        patch.setenv("PATH", str(folder))
        for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_"))]:
            patch.delenv(name)
        patch.setattr(torch.cuda, "is_available", lambda: False)
        patch.setattr(torch.version, "cuda", "13.0")
        patch.setattr(nvidia, "version", {"torch": "2.13.0", "torchvision": "0.28.0"}.get)

    def nvidia_smi(self, script):
        self._script.write_text(script)
        self._script.chmod(0o755)

    def card(self, name="NVIDIA A100", capability="8.0", driver="12.4", label="Version"):
        self.nvidia_smi(NVIDIA_SMI.format(name=name, capability=capability, driver=driver, label=label))

    def card_that_torch_sees(self, name, capability, error=None):
        def run_kernel(target):
            if error and target.type == "cuda":
                raise RuntimeError(error)

        self.card(name, "{}.{}".format(*capability), "13.0")
        self._patch.setattr(devices, "_run_kernel", run_kernel)
        answers = {"is_available": True, "device_count": 1, "get_device_name": name}
        answers |= {"get_device_capability": capability, "get_arch_list": ["sm_75", "sm_80", "sm_90", "sm_120"]}
        for function, answer in answers.items():
            self._patch.setattr(torch.cuda, function, lambda *device, answer=answer: answer)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


def refusal(name=None):
    with pytest.raises(ArtbenchError, match="--device cpu") as raised:
        choose_device(name)
    assert choose_device("cpu").is_cpu
    return raised.value


@pytest.mark.parametrize(
    ("built_for", "card", "cause", "remedy"),
    [
        ("13.0", {}, "this one is for CUDA 12.4", f"To use it, run: {install('cu126')}"),
        ("13.0", {"capability": "7.0", "driver": "12.0"}, "CUDA 12.0", f"To use it, run: {install('cu126')}"),
        ("13.0", {"capability": "12.0", "driver": "12.8"}, "CUDA 12.8", install("cu128", "2.11.0", "0.26.0")),
        ("13.0", {"capability": "not a field", "driver": "11.4"}, "11.4", f"525 or later, and run: {install('cu126')}"),
        ("13.0", {"capability": "3.7", "driver": "11.4"}, "11.4", "https://pytorch.org/get-started/locally/"),
        (None, {"driver": "13.3", "label": "UMD Version"}, "without CUDA", install("cu130")),
        (None, {"driver": "13.0", "capability": "6.1"}, "without CUDA", install("cu126")),
        (None, {}, "without CUDA", install("cu126")),
    ],
)
def test_a_card_that_torch_does_not_see_gives_the_build_for_it(machine, monkeypatch, built_for, card, cause, remedy):
    monkeypatch.setattr(torch.version, "cuda", built_for)
    machine.card(**card)
    for name in (None, "auto", "cuda", "cuda:0"):
        error = refusal(name)
        assert "NVIDIA A100" in error.cause and cause in error.cause
        assert error.remedy.endswith(remedy)


@pytest.mark.parametrize("release", ["2.15.0", "2.14.0a0+abc", "2.14.0.dev20260701+cu130"])
def test_a_release_that_the_index_lacks_gives_way_to_one_that_it_has(machine, monkeypatch, release):
    monkeypatch.setattr(nvidia, "version", lambda package: release)
    machine.card()
    assert refusal().remedy.endswith(install("cu126", "2.14.1", "0.29.1"))


@pytest.mark.parametrize("visible", ["1", "1,0", "GPU-bb"])
def test_the_advice_is_for_the_card_that_was_asked_for(machine, monkeypatch, visible):
    machine.card(driver="12.8")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    error = refusal()
    assert "B200" in error.cause and error.remedy.endswith("cu128")


def test_a_card_that_torch_sees_and_has_no_kernels_for_is_refused(machine):
    machine.card_that_torch_sees("Tesla V100", (7, 0), NO_KERNEL)
    error = refusal()
    assert error.cause.endswith("Tesla V100: it has no kernels for compute capability 7.0.")
    assert error.remedy.endswith(install("cu126"))


def test_no_install_is_advised_where_the_build_is_not_at_fault(machine):
    machine.card_that_torch_sees("NVIDIA L4", (8, 9), "CUDA error: the device is busy")
    error = refusal()
    assert "the device is busy" in error.cause and "pip" not in error.remedy


@pytest.mark.skipif(torch.cuda.is_available() or not torch.version.cuda, reason="needs a CUDA build and no GPU")
def test_a_real_kernel_runs_on_the_device_that_torch_lists(machine, monkeypatch):
    machine.card()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert refusal().remedy.endswith(install("cu126"))


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "fp16"), ((9, 0), "bf16")])
def test_a_card_that_works_is_named(machine, capsys, capability, precision):
    machine.card_that_torch_sees("NVIDIA X", capability)
    device = choose_device()
    assert (device.is_cuda, device.precision) == (True, precision)
    assert capsys.readouterr().err == "Device: cuda:0 (NVIDIA X)\n"


@pytest.mark.parametrize(
    "variables",
    [
        {"CUDA_VISIBLE_DEVICES": ""},
        {"CUDA_VISIBLE_DEVICES": "-1"},
        {"SLURM_JOB_ID": "7"},
        {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""},
    ],
)
def test_a_card_that_is_hidden_or_not_the_jobs_stops_nothing(machine, monkeypatch, variables):
    machine.card()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert choose_device().is_cpu


def test_a_job_without_a_gpu_is_not_stopped_by_a_card_that_it_can_see(machine, monkeypatch):
    machine.card_that_torch_sees("Tesla V100", (7, 0), NO_KERNEL)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert choose_device().is_cpu
    refusal("cuda")


@pytest.mark.parametrize("given", [("SLURM_JOB_GPUS", "0"), ("SLURM_STEP_GPUS", "0"), ("SLURM_GPUS_ON_NODE", "1")])
def test_a_job_that_was_given_a_gpu_must_see_it(machine, monkeypatch, given):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv(*given)
    assert "Slurm gave this job a GPU" in refusal().cause
    machine.card()
    assert refusal().remedy.endswith(install("cu126"))


def test_nvidia_smi_without_a_card_stops_nothing_but_a_broken_driver_does(machine):
    machine.nvidia_smi("#!/bin/sh\necho NVIDIA-SMI has failed because it could not communicate; exit 9")
    assert choose_device().is_cpu
    machine.nvidia_smi("#!/bin/sh\necho Failed to initialize NVML: Driver/library version mismatch; exit 18")
    assert "Restart" in refusal().remedy


def test_each_command_names_its_device_once_and_stops_before_any_work(machine, pictures, home, capsys):
    result, image = "results", pictures / "red" / "0.jpg"
    commands = [
        lambda: artbench.run(pictures, TINY, "probe", out=result),
        lambda: artbench.fit(pictures, TINY, "model.safetensors", overwrite=True),
        lambda: artbench.audit(pictures, model=TINY),
        lambda: artbench.recommend(pictures, models=[TINY]),
        lambda: artbench.check_plugin(TINY),
    ]
    machine.card()
    for command in commands:
        with pytest.raises(ArtbenchError, match="pip install"):
            command()
    assert not (home / "cache").exists()

    machine.nvidia_smi("#!/bin/sh\n")
    commands += [
        lambda: artbench.predict("model.safetensors", image, "labels.csv", model=TINY),
        lambda: artbench.reproduce(next(home.parent.glob(f"{result}/[!.]*")), task=pictures, model=TINY),
    ]
    for command in commands:
        command()
        said = capsys.readouterr().err
        assert said.startswith("Device: cpu (") and said.count("Device:") == 1
    machine.card()
    with pytest.raises(ArtbenchError, match="pip install"):
        artbench.explain("model.safetensors", image, "maps", model=TINY)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the workers would see the real GPU")
def test_a_sweep_stops_before_any_work_and_names_each_slots_device_once(machine, pictures, home, capsys):
    options = {"tasks": pictures, "models": TINY, "regimes": "probe", "fractions": [1, 0.56, 0.32]}
    machine.card(driver="11.4")
    with pytest.raises(ArtbenchError, match="pip install"):
        artbench.sweep(**options)
    assert not (home / "cache").exists()
    assert not artbench.sweep(**options, gpus="cpu,cpu").failures
    named = [line.partition(" (")[0] for line in capsys.readouterr().err.splitlines() if "Device:" in line]
    assert sorted(named) == ["Slot 1: cpu: Device: cpu", "Slot 2: cpu: Device: cpu"]
