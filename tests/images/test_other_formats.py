import lzma
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import pyvips
from PIL import Image, ImageOps

from artbench.images import other_formats
from artbench.images.decoding import decode
from images.pictures import encoded, error, scene

PICTURE = np.asarray(scene(96, 64))
GREY = PICTURE[..., 1]
COMPRESSORS = {1: bytes, 8: zlib.compress, 34925: lzma.compress, 34887: bytes}
REDDISH = pyvips.Image.new_from_array(PICTURE // 2 + np.uint8([120, 0, 0]), interpretation="srgb")


def pixels(content, size=64):
    decoded = decode(content, [size])
    assert decoded.damage is None
    return decoded.pixels[0]


def expected(array):
    return pixels(encoded(Image.fromarray(array), "PNG"))


def tiff(chunks, tags, tiled=False):
    """Pillow writes no tiles, planes or 12-bit samples. The tags come first, so a cut file loses only pixels."""
    tags = {256: [96], 257: [64], 258: [8, 8, 8], 262: [2], 277: [3]} | tags
    lengths = list(map(len, chunks))
    offsets = [1000 + sum(lengths[:place]) for place in range(len(chunks))]
    tags = ({322: [32], 323: [32], 324: offsets, 325: lengths} if tiled else {273: offsets, 279: lengths}) | tags
    entries, values = b"", b""
    for tag, numbers in sorted(tags.items()):
        place = numbers[0] if len(numbers) == 1 else 400 + len(values)
        entries += struct.pack("<HHII", tag, 4, len(numbers), place)
        values += struct.pack(f"<{len(numbers)}I", *numbers)
    directory = b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries
    return directory.ljust(400, b"\0") + values.ljust(600, b"\0") + b"".join(chunks)


def tiled_tiff(array, compression, planar=False):
    planes = np.moveaxis(array, 2, 0) if planar else [array]
    tiles = [plane[y : y + 32, x : x + 32].tobytes() for plane in planes for y in (0, 32) for x in (0, 32, 64)]
    tags = {258: [8 * array.itemsize] * 3, 259: [compression], 284: [2 if planar else 1]}
    return tiff([COMPRESSORS[compression](tile) for tile in tiles], tags, tiled=True)


def old_jpeg_tiff(tiled, orientation=1):
    jpeg = encoded(Image.fromarray(PICTURE), "JPEG", quality=95)
    tags = {259: [6], 262: [6], 274: [orientation], 512: [1], 513: [1000], 514: [len(jpeg)], 530: [2, 2]}
    return tiff([jpeg], tags | ({322: [96], 323: [64]} if tiled else {}), tiled)


def heic(picture, **options):
    return encoded(pillow_heif.from_pillow(picture), **{"kind": "HEIF", "quality": 95, "chroma": 444} | options)


def turned(array, orientation):
    picture = Image.fromarray(array)
    picture.getexif()[274] = orientation
    return np.asarray(ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("compression", ["zstd", "lzma"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_tiffs_compression_does_not_change_its_pixels(compression, mode, orientation):
    picture = scene().convert(mode)
    if "A" in mode:
        picture.putalpha(scene().getchannel(0))
    rare, usual = (encoded(picture, "TIFF", compression=c, tiffinfo={274: orientation}) for c in (compression, "raw"))
    assert error(pixels(rare), pixels(usual)) < 0.1


@pytest.mark.parametrize("compression", [1, 8, 34925])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("array", [PICTURE, PICTURE.astype("<u2") * 256], ids=["8", "16"])
def test_tiles_and_planes(compression, planar, array):
    content = tiled_tiff(array, compression, planar)
    assert error(pixels(content), expected(PICTURE)) < 1
    assert decode(content[: len(content) // 2], [64]).damage == "truncated or corrupt"


def test_a_tiled_tiff_with_untidy_tags_is_not_damaged():
    tiles = [np.full((32, 32, 3), 90, np.uint8).tobytes()] * 6
    assert (pixels(tiff(tiles, {305: [7], 296: [9], 65001: [1]}, tiled=True)) == 90).all()


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_old_style_jpeg(tiled, orientation):
    content = old_jpeg_tiff(tiled, orientation)
    assert error(pixels(content), expected(turned(PICTURE, orientation))) < 6
    assert decode(content[:-500], [64]).damage == "truncated or corrupt"


def test_uncompressed_ycbcr():
    assert error(pixels(encoded(Image.fromarray(PICTURE).convert("YCbCr"), "TIFF")), expected(PICTURE)) < 2


def test_twelve_bits_span_black_to_white():
    bits = np.unpackbits((GREY / 255 * 4095).astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]
    assert error(pixels(tiff([np.packbits(bits).tobytes()], {258: [12], 262: [1], 277: [1]})), expected(GREY)) < 1


def test_sixteen_bits_with_white_as_zero():
    strip = lzma.compress(((255 - GREY).astype("<u2") * 257).tobytes())
    assert error(pixels(tiff([strip], {258: [16], 259: [34925], 262: [0], 277: [1]})), expected(GREY)) < 1


@pytest.mark.parametrize(
    "content",
    [
        tiled_tiff(PICTURE, 34887),
        tiff([bytes(96 * 64 * 6)], {258: [14, 14, 14]}),
        encoded(scene().convert("F"), "TIFF", compression="zstd"),
        encoded(scene(), "JPEG").replace(b"\xff\xc0\x00\x11\x08", b"\xff\xc1\x00\x11\x0c"),
        encoded(scene(), "PCX"),
        heic(scene(), color_primaries=9, transfer_characteristics=18, matrix_coefficients=9),
    ],
    ids=["LERC", "14 bits", "float", "12-bit JPEG", "PCX", "HDR"],
)
def test_a_sound_file_that_cannot_be_read_is_not_called_damaged(content):
    decoded = decode(content, [32])
    assert not decoded.pixels
    assert "not supported" in decoded.damage
    assert "corrupt" not in decoded.damage
    assert "truncated" not in decoded.damage


@pytest.mark.parametrize("kind", ["zstd", "heic", "heic codes", "jp2"])
def test_display_p3_is_converted(kind):
    converted = REDDISH.icc_transform("p3")
    picture, profile = Image.fromarray(converted.numpy()), converted.get("icc-profile-data")
    if kind == "zstd":
        content = encoded(picture, "TIFF", compression="zstd", icc_profile=profile)
    elif kind == "heic":
        content = heic(picture, icc_profile=profile)
    elif kind == "heic codes":
        content = heic(picture, color_primaries=12, transfer_characteristics=13, matrix_coefficients=6)
    else:
        content = encoded(picture, "JPEG2000")
        header, colour = content.index(b"jp2h") - 4, content.index(b"colr") - 4
        box = struct.pack(">I", 11 + len(profile)) + b"colr\x02\0\0" + profile
        length = struct.pack(">I", int.from_bytes(content[header : header + 4]) - 15 + len(box))
        content = content[:header] + length + content[header + 4 : colour] + box + content[colour + 15 :]
    right = expected(REDDISH.numpy())
    assert error(pixels(content), right) < 2 < error(expected(converted.numpy()), right) / 2


@pytest.mark.parametrize("orientation", [1, 2, 3, 6, 8])
def test_heic_is_turned_once(orientation, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    (file := tmp_path / "IMG_1.HEIC").write_bytes(heic(Image.fromarray(PICTURE), exif=exif.tobytes()))
    assert error(pixels(file), expected(turned(PICTURE, orientation))) < 2


@pytest.mark.parametrize("array", [PICTURE, GREY, np.dstack([PICTURE, GREY])], ids=["RGB", "grey", "alpha"])
@pytest.mark.parametrize("deep", [False, True])
def test_heic_of_eight_and_ten_bits(array, deep):
    mode = Image.fromarray(array).mode + (";16" if deep else "")
    data = array.astype("<u2") * 257 if deep else array
    content = encoded(pillow_heif.from_bytes(mode, (96, 64), data.tobytes()), "HEIF", quality=95, chroma=444)
    assert error(pixels(content), expected(array)) < 2


def test_heic_gives_its_primary_image_and_a_cut_one_is_damaged():
    images = pillow_heif.from_pillow(Image.new("RGB", (96, 64)))
    images.add_from_pillow(Image.fromarray(PICTURE)).info["thumbnails"] = [32]
    content = encoded(images, "HEIF", primary_index=1, quality=95, chroma=444)
    assert error(pixels(content), expected(PICTURE)) < 2
    assert decode(heic(scene())[:-200], [64]).damage == "truncated or corrupt"


def test_avif_is_not_taken_for_heic():
    assert error(pixels(encoded(Image.fromarray(PICTURE), "AVIF", quality=95)), expected(PICTURE)) < 5


@pytest.mark.parametrize(
    ("options", "width"), [({}, 76), ({"tile_size": (128, 128)}, 76), ({"num_resolutions": 2}, 301)]
)
def test_a_large_jpeg_2000_is_decoded_at_a_lower_resolution(options, width, tmp_path):
    picture = scene(601, 403)
    picture.save(path := tmp_path / "large.jp2", **options)
    content = path.read_bytes()
    with path.open("rb") as file:
        assert other_formats.read(file, content, {}, 16).width == width
    assert error(pixels(content, 64), expected(np.asarray(picture))) < 2
    assert decode(content[: len(content) * 9 // 10], [16]).damage == "truncated or corrupt"
