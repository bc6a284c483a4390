import runpy
import struct
import zlib

import numpy as np
import pytest
from tensor_support import refused

from support import ROOT

pytestmark = pytest.mark.needs(package="system_headers")

EXAMPLE = str(ROOT / "examples" / "decode_image.py")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(EXAMPLE)


def test_the_example_runs(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [EXAMPLE])
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "dlcall.Tensor(shape=(2, 3, 4), dtype='uint8', device='cpu')",
        "last pixel: [ 15  16  17 255]",
        "an ndarray of shape (2, 3, 4)",
        "ValueError: the data is no PNG: Not a PNG file",
    ]


def test_every_pixel_is_decoded(example):
    rgb = np.random.default_rng(7).integers(0, 256, (37, 53, 3), "u1")
    image = np.asarray(example["lib"].decode_png(example["encode_png"](rgb)))
    assert (image[..., :3] == rgb).all() and (image[..., 3] == 255).all()


def test_damaged_and_huge_images_are_refused(example):
    decode, data = example["lib"].decode_png, example["encode_png"](np.zeros((9, 9, 3), "u1"))
    with refused(ValueError, "no PNG"):
        decode(b"")
    with refused(ValueError, "damaged"):
        decode(data[:-20])
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + data[24:29]
    with refused(ValueError, "pixels"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
