"""Decoded pixels are Pillow's, for the command and for the operator ImageDecoder."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

HEIGHT, WIDTH = 21, 35


def noise(mode="RGB", size=(WIDTH, HEIGHT), seed=0):
    count = size[0] * size[1] * Image.getmodebands(mode)
    return Image.frombytes(mode, size, np.random.default_rng(seed).bytes(count))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(colour_type, depth, before=b"", after=b"", interlaced=False):
    """Noise, in any of the forms that PNG has. Pillow writes only some of them."""
    channels = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour_type]
    random = np.random.default_rng(depth)
    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    rows = [
        b"\0" + random.bytes((len(range(x, WIDTH, across)) * channels * depth + 7) // 8)
        for x, y, across, down in (adam7 if interlaced else [(0, 0, 1, 1)])
        for _ in range(y, HEIGHT, down)
    ]
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", WIDTH, HEIGHT, depth, colour_type, 0, 0, interlaced))
    palette = chunk(b"PLTE", random.bytes(3 << depth)) if colour_type == 3 else b""
    body = chunk(b"IDAT", zlib.compress(b"".join(rows)))
    return b"\x89PNG\r\n\x1a\n" + head + palette + before + body + after + chunk(b"IEND", b"")


def as_ycck(jpeg):
    transform = jpeg.index(b"Adobe") + 11
    return jpeg[:transform] + b"\2" + jpeg[transform + 1 :]


JPEG = saved(noise(), "JPEG")
STRAY = JPEG.replace(b"\xff\xda", b"stray\xff\xda", 1)
PROGRESSIVE = saved(noise(), "JPEG", progressive=True)
DEPTHS = {0: [1, 2, 4, 8, 16], 2: [8, 16], 3: [1, 2, 4, 8], 4: [8, 16], 6: [8, 16]}
FILES = {
    **{f"type {kind}, {depth} bits.png": png(kind, depth) for kind in DEPTHS for depth in DEPTHS[kind]},
    **{f"type {kind}, interlaced.png": png(kind, DEPTHS[kind][1], interlaced=True) for kind in DEPTHS},
    "gamma.png": png(2, 8, chunk(b"gAMA", struct.pack(">I", 100_000))),
    "grey with gamma.png": png(0, 8, chunk(b"gAMA", struct.pack(">I", 30_000))),
    "background.png": png(6, 8, chunk(b"bKGD", bytes(6))),
    "significant bits.png": png(2, 8, chunk(b"sBIT", b"\5\6\5")),
    "clear palette.png": png(3, 2, chunk(b"tRNS", b"\0\x80")),
    "clear grey.png": png(0, 2, chunk(b"tRNS", b"\0\1")),
    "large chunks.png": png(2, 8, chunk(b"prIv", bytes(3 << 20)) + chunk(b"tEXt", b"key\0" + b"a" * (2 << 20))),
    "much text.png": png(2, 8, 200 * chunk(b"tEXt", b"key\0value")),
    "no end.png": png(2, 8)[:-12],
    "animated.png": saved(noise(), "PNG", save_all=True, append_images=[noise(seed=1)]),
    **{f"chroma {n}.jpg": saved(noise(), "JPEG", subsampling=n) for n in range(3)},
    "progressive.jpg": PROGRESSIVE,
    "grey.jpg": saved(noise("L"), "JPEG"),
    "rgb.jpg": saved(noise(), "JPEG", keep_rgb=True),
    "cmyk.jpg": saved(noise("CMYK"), "JPEG"),
    "ycck.jpg": as_ycck(saved(noise("CMYK"), "JPEG")),
    "stray bytes.jpg": STRAY,
    "stray bytes at the end.jpg": JPEG[:-2] + bytes(40) + JPEG[-2:] + b"more",
    "unknown revision.jpg": JPEG.replace(b"JFIF\0\1", b"JFIF\0\3"),
    "really a png.jpg": png(2, 8),
    "lossy.webp": saved(noise(), "WEBP"),
    "lossy with alpha.webp": saved(noise("RGBA"), "WEBP"),
    "lossless with alpha.webp": saved(noise("RGBA"), "WEBP", lossless=True, exact=True),
    "large lossy.webp": saved(noise("RGBA", (300, 200)), "WEBP"),
    "large lossless.webp": saved(noise("RGB", (300, 200)), "WEBP", lossless=True),
    "small first frame.webp": saved(
        ImageOps.expand(noise().convert("RGBA"), 6), "WEBP", save_all=True, append_images=[noise(size=(47, 33))]
    ),
    "animated.webp": saved(noise(), "WEBP", save_all=True, append_images=[noise(seed=1)]),
}

DECODER = """
g (uint8[n] x) => (uint8[h, w, 3] colour, uint8[h, w, 1] grey) {
    colour = ImageDecoder(x)
    grey = ImageDecoder<pixel_format = "Grayscale">(x)
}"""


@pytest.fixture
def run(cameo, save_model, tmp_path):
    """Gives a file to the operator, or with a port to the command. Returns the outputs, or the error."""

    def call(name, data, port=None, *flags, status=0):
        file = tmp_path / (name if port else "bytes.npy")
        file.write_bytes(data) if port else np.save(file, np.frombuffer(data, np.uint8))
        model = save_model(f"g ({port} x) => ({port} y) {{ y = Identity(x) }}" if port else DECODER)
        process = cameo("run", model, "-i", file, "-o", tmp_path / "out.npz", *flags, status=status)
        return process.stderr if status else dict(np.load(tmp_path / "out.npz"))

    return call


@pytest.mark.parametrize("name", FILES)
def test_pixels_are_pillows(run, name):
    image = Image.open(io.BytesIO(FILES[name]))
    image.info.pop("transparency", None)  # or Pillow warns that it drops it
    colour, grey = np.asarray(image.convert("RGB")), np.asarray(image.convert("L"))
    decoded = run(name, FILES[name])
    np.testing.assert_array_equal(decoded["colour"], colour)
    np.testing.assert_array_equal(decoded["grey"][..., 0], grey)

    if image.mode == "I;16":
        grey = np.asarray(image)
        colour = np.stack([grey] * 3, -1)
    np.testing.assert_array_equal(run(name, FILES[name], "int32[h, w, 3]")["y"], colour)
    np.testing.assert_array_equal(run(name, FILES[name], "int32[h, w]")["y"], grey)


def test_sixteen_bits_of_grey_are_kept(run):
    data = png(0, 16, interlaced=True)
    image = Image.open(io.BytesIO(data))
    np.testing.assert_allclose(run("a.png", data, "float[h, w]", "--normalize=unit")["y"], np.asarray(image) / 65535)
    small = image.resize((9, 8), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(run("a.png", data, "uint16[8, 9]", "--resize=stretch")["y"], np.int32(small), atol=1)
    assert "cannot hold these levels" in run("a.png", data, "uint8[h, w]", status=1)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("JPEG", JPEG[:-200]),
        ("JPEG", JPEG[:100]),
        ("JPEG", STRAY[:-200]),
        ("JPEG", PROGRESSIVE[:-100]),
        ("PNG", png(2, 8)[:-200]),
        ("PNG", png(2, 8)[:20]),
        ("WebP", FILES["lossy.webp"][:-100]),
    ],
    ids=range(7),
)
def test_a_file_that_is_cut_off_is_an_error(run, name, data):
    with pytest.raises(OSError):
        Image.open(io.BytesIO(data)).load()
    assert f"the {name} image cannot be decoded" in run("cut.jpg", data, status=1)
    assert f"cut.jpg: the {name} image" in run("cut.jpg", data, "uint8[h, w, 3]", status=1)


def exif_for(orientation, endian=">"):
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


def png_with_text(key, text):
    texts = PngImagePlugin.PngInfo()
    texts.add_text(key, text, zip=True)
    return saved(noise(), "PNG", pnginfo=texts)


XMP = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
TURNED = {
    **{f"{n}.{kind}": saved(noise(), kind, exif=exif_for(n)) for kind in ["jpeg", "png", "webp"] for n in range(2, 9)},
    **{f"little-endian.{kind}": saved(noise(), kind, exif=exif_for(6, "<")) for kind in ["jpeg", "png", "webp"]},
    **{f"xmp.{kind}": saved(noise(), kind, xmp=XMP.encode()) for kind in ["jpeg", "webp"]},
    "exif over xmp.jpg": saved(noise(), "JPEG", exif=exif_for(3), xmp=XMP.encode()),
    "stray bytes.jpg": saved(noise(), "JPEG", exif=exif_for(6)).replace(b"\xff\xe1", b"stray\xff\xe1", 1),
    "after the pixels.png": png(2, 8, after=chunk(b"eXIf", exif_for(8)[6:])),
    "xmp.png": png_with_text("XML:com.adobe.xmp", XMP),
    "raw profile.png": png_with_text("Raw profile type exif", f"\nexif\n  32\n{exif_for(6).hex(chr(10), 12)}\n"),
}


@pytest.mark.parametrize("name", TURNED)
def test_only_the_command_turns_a_photo_upright(run, name):
    image = Image.open(io.BytesIO(TURNED[name]))
    upright = ImageOps.exif_transpose(image)
    assert not np.array_equal(upright, image)
    np.testing.assert_array_equal(run(name, TURNED[name], "uint8[h, w, 3]")["y"], upright)
    np.testing.assert_array_equal(run(name, TURNED[name])["colour"], image)
