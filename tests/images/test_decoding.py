import csv
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from artbench.images.decoding import decode
from images.pictures import encoded, error, scene


@pytest.mark.parametrize("as_bytes", [False, True])
def test_each_way_of_saving_a_picture_gives_its_expected_pixels(real_data, as_bytes):
    folder = real_data / "image-cases"
    cases = list(csv.DictReader((folder / "cases.csv").read_text().splitlines()))
    assert len(cases) == 33
    for case in cases:
        file = folder / case["file"]
        decoded = decode(file.read_bytes() if as_bytes else file, [120, 224])
        if "reported as" in case["expected"]:
            assert decoded.damage, case
            continue
        expected, limit = folder / case["expected"], float(case["max_mean_abs_error"])
        assert decoded.damage is None, case
        assert error(decoded.pixels[0], Image.open(expected).convert("RGB").crop((30, 0, 150, 120))) <= limit, case
        assert error(decoded.pixels[1], decode(expected, [224]).pixels[0]) <= limit, case


@pytest.mark.parametrize("shape", [(900, 600), (600, 900)])
def test_the_short_side_is_resized_with_antialiasing_and_the_centre_cropped(shape):
    pixels = np.asarray(scene(*shape), float)
    pixels[::2] *= 0.5  # fine lines, which alias without a filter
    picture = Image.fromarray(pixels.astype(np.uint8))
    left, top = (shape[0] - 600) // 2, (shape[1] - 600) // 2
    expected = picture.resize((100, 100), Image.Resampling.LANCZOS, (left, top, left + 600, top + 600))
    assert error(decode(encoded(picture, "PNG"), [100]).pixels[0], expected) < 2


@pytest.mark.parametrize("size", [8, 40, 224])
def test_a_picture_saved_on_its_side_comes_out_upright(size):
    exif = Image.Exif()
    exif[0x0112] = 6
    on_its_side = encoded(scene(180, 120).transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)
    assert error(decode(on_its_side, [size]).pixels[0], decode(encoded(scene(180, 120), "PNG"), [size]).pixels[0]) < 1


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
@pytest.mark.parametrize("shape", [(1, 1), (3000, 2), (33, 31)])
def test_any_mode_and_shape_gives_a_square_of_three_bands(mode, shape):
    decoded = decode(encoded(Image.new("RGB", shape, "white").convert(mode), "PNG"), [32])
    assert decoded.damage is None
    assert decoded.pixels[0].shape == (32, 32, 3)
    assert decoded.pixels[0].min() >= 254


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "JPEG2000"])
def test_a_file_cut_short_is_damaged(kind):
    whole = encoded(scene(60, 400), kind)
    assert decode(whole, [32]).damage is None
    assert decode(whole[: len(whole) * 9 // 10], [32]).damage, "even where the centre crop is whole"


def test_untidy_but_sound_files_are_not_damaged():
    tiff = encoded(scene(), "TIFF", tiffinfo={305: "scanner", 65001: "private"}).replace(b"scanner\0", b"scanner!")
    jpeg = encoded(scene(), "JPEG").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1) + b"trailing bytes"
    assert [decode(content, [32]).damage for content in (tiff, jpeg)] == [None, None]


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize(("mode", "expected"), [("RGBX", [200, 60, 30]), ("RGBA", [255, 255, 255])])
def test_a_tiffs_fourth_channel_is_transparency_only_if_it_says_so(mode, expected, bigtiff):
    picture = Image.frombytes(mode, (40, 40), bytes([200, 60, 30, 0]) * 1600)
    assert decode(encoded(picture, "TIFF", big_tiff=bigtiff), [32]).pixels[0][16, 16].tolist() == expected


def test_a_cielab_tiff_has_its_colours():
    assert error(decode(encoded(scene(60, 60).convert("LAB"), "TIFF"), [60]).pixels[0], scene(60, 60)) < 2


def test_a_sliver_is_cropped_at_its_centre():
    pixels = np.zeros((40_001, 3, 3), np.uint8)
    pixels[19_995:20_006] = 200
    assert (decode(encoded(Image.fromarray(pixels), "PNG"), [224]).pixels[0] == 200).all()


def test_a_cut_run_length_bitmap_is_damaged():
    bitmap = bytearray(encoded(scene().convert("P"), "BMP"))
    bitmap[30] = 1
    assert decode(bytes(bitmap[:1100]), [32]).damage


def test_a_truncated_jpeg_is_decoded_as_far_as_it_goes():
    whole = encoded(scene(400, 400), "JPEG", quality=95)
    cut = decode(whole[: len(whole) // 2], [64])
    assert error(cut.pixels[0][:16], decode(whole, [64]).pixels[0][:16]) == 0


def test_an_image_over_the_pixel_limit_is_refused_by_its_header():
    png = bytearray(encoded(scene(), "PNG"))
    png[16:24] = struct.pack(">II", 40_000, 30_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    assert "over the limit" in decode(bytes(png), [32]).damage


def test_a_name_that_looks_like_options_is_only_a_name(tmp_path):
    scene().save(file := tmp_path / "plate.jpg[shrink=8]", "JPEG")
    assert error(decode(file, [32]).pixels[0], decode(file.read_bytes(), [32]).pixels[0]) == 0


@pytest.mark.parametrize(
    "content", [b"", b"1 1\n1\n", b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>']
)
def test_what_is_no_photograph_gives_no_pixels(content):
    decoded = decode(content, [32])
    assert decoded.damage
    assert not decoded.pixels


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "BMP", "JPEG2000", "GIF"]),
    st.integers(0, 200),
    st.binary(min_size=1, max_size=2),
)
def test_a_corrupt_header_gives_pixels_or_a_reason(kind, place, noise):
    content = bytearray(encoded(scene(20, 16), kind))
    content[place : place + len(noise)] = noise
    decoded = decode(bytes(content), [16])
    assert decoded.damage or decoded.pixels[0].shape == (16, 16, 3)
