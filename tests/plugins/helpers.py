"""What the tests of models and plugins share."""

import textwrap

import torch

from artbench import BuildRequest
from artbench.plugins.registry import find_model


def encoder_of(name, checkpoint=None, size=224):
    request = BuildRequest(pretrained=checkpoint is not None, image_size=size, checkpoint=checkpoint)
    return find_model(name).spec.build(request).encoder.eval()


@torch.no_grad()
def assert_same_features(first, second, size=224):
    images = torch.randn(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    expected = second.eval()(images)
    assert expected.std() > 0
    assert (first.eval()(images) - expected).abs().max() <= 1e-4 * expected.abs().max()


@torch.no_grad()
def unsettled(network):
    """Fresh norms and biases are all ones or zeros, which would hide two that were mixed up."""
    for parameter in network.parameters():
        if parameter.squeeze().ndim == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    return network


def install(site, package, source, plugin=None, version="1.0"):
    """What pip leaves behind for a package of one module with an artbench entry point."""
    module = package.replace("-", "_")
    metadata = site / f"{module}-{version}.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
    (metadata / "entry_points.txt").write_text(f"[artbench]\n{plugin or package} = {module}\n")
    (site / f"{module}.py").write_text(textwrap.dedent(source))
