import io

import numpy as np
import pytest
from PIL import Image

from artbench.images.decoding import decode

RED, GREEN, BLUE, GREY = (255, 0, 0), (0, 255, 0), (0, 0, 255), (128, 128, 128)


def saved(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def stripes(height):
    """Three squares side by side."""
    return Image.fromarray(np.array([[RED, GREEN, BLUE]], np.uint8).repeat(height, 0).repeat(height, 1))


def on_its_side(picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(picture.rotate(90, expand=True), "JPEG", exif=exif, quality=100, subsampling=0)


@pytest.mark.parametrize("height", [10, 100, 600])
@pytest.mark.parametrize(
    "save", [saved, on_its_side, lambda picture: saved(picture.convert("RGBA")), lambda picture: saved(picture, "BMP")]
)
@pytest.mark.parametrize(
    ("framing", "top", "middle"),
    [
        ("crop", [GREEN] * 3, [GREEN] * 3),
        ("pad", [GREY] * 3, [RED, GREEN, BLUE]),
        ("squash", *[[RED, GREEN, BLUE]] * 2),
    ],
)
def test_each_framing_shows_its_part_of_an_upright_image(framing, top, middle, save, height):
    [pixels] = decode(save(stripes(height)), [60], framing).pixels
    assert pixels.shape == (60, 60, 3)
    np.testing.assert_allclose(pixels[np.ix_([10, 30, 50], [10, 30, 50])], [top, middle, top], atol=25)


@pytest.mark.parametrize("framing", ["pad", "squash"])
@pytest.mark.parametrize("shape", [(1, 1), (5000, 1), (2, 5000)])
def test_slivers_become_squares(framing, shape):
    [pixels] = decode(saved(Image.new("L", shape, 0)), [32], framing).pixels
    assert pixels.shape == (32, 32, 3) and pixels.min() == 0
