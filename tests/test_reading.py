import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import chest

from cxrstack.data.images import reading
from cxrstack.data.images.depth import to_eight_bits
from cxrstack.data.images.preparation import Preparation
from cxrstack.data.images.reading import Unreadable, read_radiograph

GREY = np.array(chest())[:, :80].copy()
GREY[0, :3] = 0, 255, 0
DEEP = GREY.astype(np.uint16)
PADDED = GREY.astype(np.int16) * 16
PADDED[0, 0] = -32768


def pixels(path):
    return np.asarray(read_radiograph(path).image).astype(int)


def write_dicom(path, values, bits, kind="MONOCHROME2", syntax=None, **tags):
    header = pydicom.Dataset()
    header.SOPClassUID, header.SOPInstanceUID = pydicom.uid.ComputedRadiographyImageStorage, "1.2"
    header.set_pixel_data(values, kind, bits)
    header.update(tags)
    if syntax:
        header.compress(syntax)
    header.save_as(path, enforce_file_format=True)
    return path


def voi_table(step=257):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "US", [step * (255 - level) for level in range(256)])
    return [table]


def eight_bit_table(kind=None):
    """For 12-bit pixels. As bytes, its entries take a word each, or are packed."""
    table, entries = pydicom.Dataset(), np.arange(4096) // 16
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    content = entries.astype(kind).tobytes() if kind else entries.tolist()
    table.add_new("LUTData", "OW" if kind else "US", content)
    return [table]


def bare_big_endian(path):
    header = pydicom.dcmread(write_dicom(path, DEEP * 16, 12))
    bare = pydicom.Dataset({tag: header[tag] for tag in header.keys()})  # noqa: SIM118
    bare.PixelData = (DEEP * 16).astype(">u2").tobytes()
    bare.save_as(path, implicit_vr=False, little_endian=False)


def picture(values, mode=None, **options):
    return lambda path: Image.fromarray(values).convert(mode).save(path, **options)


def rotated_with_exif(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif)


LOSSLESS = {
    "8.png": picture(GREY),
    "rgb.png": picture(GREY, "RGB"),
    "rgba.png": picture(GREY, "RGBA"),
    "la.png": picture(GREY, "LA"),
    "palette.png": picture(GREY, "P"),
    "16.png": picture(DEEP * 257),
    "12-in-16.png": picture(DEEP * 16),
    "10-in-16.tif": picture(DEEP * 4),
    "rgb-12-in-16.png": lambda path: path.write_bytes(
        imagecodecs.png_encode(np.dstack([DEEP * 16] * 3))
    ),
    "rgb-12-in-16.tif": lambda path: path.write_bytes(
        imagecodecs.tiff_encode(np.dstack([DEEP * 16] * 3), photometric="rgb")
    ),
    "white-is-zero.tif": lambda path: path.write_bytes(
        imagecodecs.tiff_encode(65535 - DEEP * 257, photometric="miniswhite")
    ),
    "float.tif": picture((GREY / 255).astype(np.float32)),
    "cmyk.tif": picture(GREY, "CMYK"),
    "exif.png": rotated_with_exif,
    "a.bmp": picture(GREY),
    "a.webp": picture(GREY, lossless=True),
    "png-named.jpg": picture(GREY, format="PNG"),
    "8.dcm": lambda path: write_dicom(path, GREY, 8),
    "no-extension": lambda path: write_dicom(path, DEEP * 16, 12),
    "monochrome1.dcm": lambda path: write_dicom(path, 4095 - DEEP * 16, 12, "MONOCHROME1"),
    "monochrome1-12-in-16.dcm": lambda path: write_dicom(path, 4095 - DEEP * 16, 16, "MONOCHROME1"),
    "j2k.dcm": lambda path: write_dicom(path, DEEP * 16, 12, syntax=pydicom.uid.JPEG2000Lossless),
    "rgb.dcm": lambda path: write_dicom(path, np.dstack([GREY] * 3), 8, "RGB"),
    "window.dcm": lambda path: write_dicom(
        path, DEEP + 1000, 12, WindowCenter=[1128, 5], WindowWidth=[256, 5]
    ),
    "rescale.dcm": lambda path: write_dicom(
        path,
        DEEP * 2,
        12,
        RescaleSlope=0.5,
        RescaleIntercept=-1024,
        WindowCenter=-896,
        WindowWidth=256,
    ),
    "short-voi.dcm": lambda path: write_dicom(path, 255 - DEEP, 12, VOILUTSequence=voi_table(16)),
    "padded.dcm": lambda path: write_dicom(path, PADDED, 16, PixelPaddingValue=-32768),
    "voi.dcm": lambda path: write_dicom(path, 255 - DEEP, 12, VOILUTSequence=voi_table()),
    **{
        f"8-bit-voi-{kind}.dcm": lambda path, kind=kind: write_dicom(
            path, DEEP * 16, 12, VOILUTSequence=eight_bit_table(kind)
        )
        for kind in (None, "uint8", "uint16")
    },
    "empty-elements.dcm": lambda path: write_dicom(
        path,
        DEEP + 1000,
        12,
        **dict.fromkeys(["RescaleSlope", "RescaleIntercept", "VOILUTFunction"]),
        VOILUTSequence=[pydicom.Dataset()],
        WindowCenter=1128,
        WindowWidth=256,
    ),
    "signed-window.dcm": lambda path: write_dicom(
        path, DEEP.astype(np.int16) - 100, 16, WindowCenter=28, WindowWidth=256
    ),
    "padded-range.dcm": lambda path: write_dicom(
        path, PADDED, 16, PixelPaddingValue=-32000, PixelPaddingRangeLimit=-32768
    ),
    "big-endian.dcm": bare_big_endian,
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, name):
    LOSSLESS[name](tmp_path / name)
    np.testing.assert_array_equal(pixels(tmp_path / name), GREY)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(tmp_path, mode):
    picture(GREY, mode, quality=98)(tmp_path / "a.jpg")
    assert np.abs(pixels(tmp_path / "a.jpg") - GREY).mean() < 1.5


def test_jpeg_inside_dicom(tmp_path):
    picture(GREY, quality=98)(tmp_path / "a.jpg")
    header = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", GREY, 8, PatientID="P7"))
    header.PixelData = pydicom.encaps.encapsulate([(tmp_path / "a.jpg").read_bytes()])
    header.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    header.save_as(tmp_path / "a.dcm")
    assert np.abs(pixels(tmp_path / "a.dcm") - GREY).mean() < 1.5
    assert read_radiograph(tmp_path / "a.dcm").patient == "P7"


def test_one_bit_and_transparency(tmp_path):
    Image.fromarray(GREY > 128).save(tmp_path / "1.png")
    np.testing.assert_array_equal(pixels(tmp_path / "1.png"), 255 * (GREY > 128))
    Image.new("RGBA", (8, 8), (255, 255, 255, 0)).save(tmp_path / "clear.png")
    assert pixels(tmp_path / "clear.png").max() == 0


@given(st.integers(0, 8), st.integers(0, 1000))
def test_the_bit_depth_does_not_matter(extra_bits, seed):
    low_bits = np.random.default_rng(seed).integers(2**extra_bits, size=GREY.shape)
    np.testing.assert_array_equal(to_eight_bits((DEEP << extra_bits) + low_bits), GREY)


def test_a_full_scale_marker_does_not_darken_twelve_bit_data():
    values = DEEP * 16
    values[:4, :4] = 65535
    np.testing.assert_array_equal(to_eight_bits(values)[4:], GREY[4:])


def test_real_dicom_files_have_a_white_spine(shared):
    for path in (shared / "dicom").iterdir():
        image = np.asarray(read_radiograph(path).image.resize((64, 64)))
        if not path.name.startswith("Fake"):
            assert image[16:40, 29:35].mean() > image[16:32, 14:22].mean() + 30


@pytest.mark.parametrize("name", ["8.png", "8.dcm", "j2k.dcm", "a.webp", "10-in-16.tif"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5])
def test_a_truncated_file_is_unreadable(tmp_path, name, share):
    LOSSLESS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(Unreadable):
        read_radiograph(path)


def test_limits(tmp_path):
    Image.new("1", (10_000, reading.MAX_PIXELS // 10_000 + 1)).save(tmp_path / "huge.png")
    write_dicom(tmp_path / "huge.dcm", GREY, 8, Rows=60_000, Columns=60_000)
    for name in "huge.png", "huge.dcm":
        with pytest.raises(Unreadable, match="over the limit of 80 million pixels"):
            read_radiograph(tmp_path / name)
    with pytest.raises(Unreadable, match="several frames"):
        read_radiograph(write_dicom(tmp_path / "series.dcm", np.stack([GREY] * 5), 8))


@pytest.mark.parametrize("white", [1, 255])
def test_lung_masks_crop_or_mask(tmp_path, white):
    mask = np.zeros((50, 50), np.uint8)
    mask[10:30, 20:40] = white
    (tmp_path / "masks").mkdir()
    Image.fromarray(mask).save(tmp_path / "masks/a.png")
    image = Image.new("L", (100, 100), 200)
    found = Preparation(lungs="mask").mask_for(tmp_path / "images/a.jpg")
    assert Preparation(lungs="mask").apply(image, found).getbbox() == (40, 20, 80, 60)
    assert Preparation(lungs="crop").apply(image, found).size == (50, 50)
    with pytest.raises(Unreadable, match="no lung mask"):
        Preparation(lungs="crop").mask_for(tmp_path / "images/b.png")
