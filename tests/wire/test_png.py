import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, PngImagePlugin

from drillyard.errors import WireError
from drillyard.wire import png

PIXELS = (np.random.default_rng(0).integers(0, 9, (12, 10, 4)).cumsum(0).cumsum(1) % 256).astype(np.uint8)
RGB = Image.fromarray(PIXELS[..., :3])


def saved(image, **options):
    file = io.BytesIO()
    image.save(file, "PNG", **options)
    return file.getvalue()


def dots(*colours):
    return b"".join(saved(Image.new("RGB", (1, 1), colour)) for colour in colours)


@given(arrays(np.uint8, st.tuples(st.integers(1, 8), st.integers(1, 9), st.integers(1, 9))))
def test_any_image_survives_the_trip(image):
    assert np.array_equal(png.decode(png.encode(image), image.shape, png.channel_mapping(len(image))), image)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_each_kind_of_file_gives_the_colours_that_pillow_opens(mode):
    data = saved(RGB.convert(mode), optimize=True)
    wanted = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    assert np.array_equal(png.decode(data, (3, 12, 10)), wanted.transpose(2, 0, 1))


def test_alpha_is_a_channel_only_where_the_shape_needs_it():
    assert np.array_equal(png.decode(saved(Image.fromarray(PIXELS)), (4, 12, 10)), PIXELS.transpose(2, 0, 1))


def test_sixteen_bits_are_scaled_to_eight():
    data = saved(Image.fromarray(np.array([[0, 0x8000, 0xFFFF]], np.uint16)))
    assert png.decode(data, (1, 1, 3)).tolist() == [[[0, 128, 255]]]


@pytest.mark.parametrize(
    ("data", "mapping", "wanted"),
    [
        (dots((10, 20, 62), (9, 9, 9)), (), [31]),
        (dots((1, 2, 3), (4, 5, 6)), (), [1, 2, 3, 4]),
        (dots((1, 2, 3), (250, 252, 254)), (0, 0, 0, 1, 1, 1), [2, 252]),
        (dots((1, 2, 3)), (1, -1, 0), [3, 1]),
        (dots((0, 0, 0), (1, 2, 3), (4, 9, 9)), (0, 1, 2, 3, -1, -1, 4, 5, 6, 7, -1, -1), [0, 0, 0, 0, 1, 2, 3, 4]),
    ],
    ids=["grey", "spare planes", "stacked grey", "dropped plane", "unfilled stack"],
)
def test_planes_become_channels(data, mapping, wanted):
    assert png.decode(data, (len(wanted), 1, 1), mapping).ravel().tolist() == wanted


def test_a_signature_inside_a_file_does_not_split_it():
    extra = PngImagePlugin.PngInfo()
    extra.add(b"tEXt", b"note\0" + dots((1, 2, 3)))
    data = saved(RGB, pnginfo=extra)
    assert [each.file for each in png.split(data * 2)] == [data, data]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no PNG"),
        (b"GIF89a", "not a PNG"),
        (saved(RGB)[:-5], "cut off"),
        (saved(RGB)[:41] + bytes(8) + saved(RGB)[49:], "damaged"),
        (saved(RGB)[:16] + struct.pack(">II", 60000, 60000) + saved(RGB)[24:], "60000 by 60000"),
        (saved(RGB) * 1000, "more PNG files"),
    ],
    ids=["empty", "gif", "cut", "damaged", "bomb", "too many"],
)
def test_a_bad_file_is_explained(data, message):
    with pytest.raises(WireError, match=message):
        png.decode(data, (3, 12, 10), (0, 1, 2))
