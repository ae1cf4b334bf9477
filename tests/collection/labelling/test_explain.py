from pathlib import Path

import pytest
from typer.testing import CliRunner

import artbench
from artbench import ArtbenchError
from artbench.cli.main import app
from collection.labelling.helpers import predicted_rows
from small_networks import __file__ as small_networks
from support import TINY

CNN, VIT = f"{small_networks}:cnn", f"{small_networks}:vit"


def fit_small(pictures, model, out):
    return artbench.fit(pictures, model, out, regime="scratch", max_epochs=1, examples=False).path


def test_models_stand_side_by_side_layer_by_layer(pictures):
    cnn, vit = fit_small(pictures, CNN, "cnn.safetensors"), fit_small(pictures, VIT, "vit.safetensors")
    Path("<b>.jpg").touch()
    images = [pictures / "red/0.jpg", pictures / "blue/0.jpg", "<b>.jpg"]
    explained = artbench.explain(cnn, images, "maps", beside=vit, layers=True, model=[VIT, CNN])
    red, _, empty = explained.images
    assert [(each.method, len(each.maps)) for each in red.explanations] == [("grad-cam", 2), ("attention-rollout", 1)]
    assert empty.error and not empty.explanations
    page = explained.page.read_text()
    assert "<b>" not in page
    assert len(list(Path("maps").glob("*.png"))) == 2 * (1 + 3)
    [row] = predicted_rows(cnn, images[0], model=CNN)
    assert red.explanations[0].label == row["label"]
    assert red.explanations[0].confidence == pytest.approx(float(row["confidence"]), abs=1e-3)


def test_earlier_maps_are_replaced_only_on_request_and_inputs_never(pictures):
    file, picture = fit_small(pictures, CNN, "cnn.safetensors"), pictures / "red/0.jpg"
    shown = CliRunner().invoke(app, ["explain", str(file), str(picture), "--out", "maps", "--model", CNN])
    assert "index.html" in shown.stdout
    with pytest.raises(ArtbenchError, match="--overwrite"):
        artbench.explain(file, picture, "maps", model=CNN)
    artbench.explain(file, picture, "maps", model=CNN, overwrite=True, layers=True)
    drawn = artbench.explain(file, picture, "maps", model=CNN, overwrite=True).images[0].picture
    assert sorted(path.name for path in Path("maps").iterdir()) == ["1-0.1-cnn.layer-2.png", "1-0.png", "index.html"]
    with pytest.raises(ArtbenchError, match="the input"):
        artbench.explain(file, [picture, drawn], "maps", model=CNN, overwrite=True)


def test_a_model_without_saliency_layers_gets_a_message(model_file, pictures):
    with pytest.raises(ArtbenchError, match="which layers"):
        artbench.explain(model_file, pictures, "maps", model=TINY)
    assert not Path("maps").exists()


def test_wrong_saliency_layers_are_blamed_on_the_plugin(pictures):
    Path("net.py").write_text(Path(small_networks).read_text().replace("grad-cam", "attention-rollout"))
    with pytest.raises(ArtbenchError, match="computes no attention"):
        artbench.explain(fit_small(pictures, "./net.py:cnn", "m"), pictures, "maps", model="./net.py:cnn")
