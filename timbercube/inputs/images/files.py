"""One photograph's bytes, as an upright 8-bit RGB picture."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from timbercube.errors import InputError, LimitError
from timbercube.inputs.images.depths import eight_bit

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF")
MAX_PIXELS = 80_000_000
MIN_SIDE = 32
LARGE_PIXELS = 1_000_000
MAX_CAMERA_NAME = 80
_TOO_LARGE = f"The image is past the limit of {MAX_PIXELS:,} pixels. Save it smaller."

pillow_heif.register_heif_opener()
# MAX_PIXELS is the tighter limit, and gives the image a row of its own.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# A photograph is no map.
warnings.filterwarnings("ignore", "Dataset has no geotransform")


@dataclass(frozen=True)
class Decoded:
    picture: Image.Image
    size: tuple[int, int]  # in pixels, as the file has it
    camera: str  # the make and model in its EXIF, if any


def decode(data: bytes, side: int) -> Decoded:
    """The picture, shrunk by a whole factor for as long as its shorter side keeps `side` pixels."""
    try:
        return _decode(data, side)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise LimitError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise InputError("The file is not a JPEG, PNG, TIFF or HEIC image. Export it as one of those.") from None
    except Exception:  # The decoders raise a dozen kinds on damaged files.
        raise InputError("The image is damaged or cut short. Copy or export it again.") from None


def _decode(data: bytes, side: int) -> Decoded:
    try:
        picture: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        if not data.startswith(tuple(TiffImagePlugin.PREFIXES)):
            raise
        picture = _deep_picture(data, "GTiff")  # Pillow has no mode for colours of 12 bits, or of fractions
        return Decoded(_reduced(_rgb(picture), side), picture.size, "")
    size = picture.size
    _check_size(*size)
    if _is_large_plain_png(picture, data):
        picture.verify()  # GDAL checks no checksums
        with _with_gdal(data, "PNG") as png:
            return Decoded(Image.merge("RGB", [_reduced(Image.fromarray(band), side) for band in png.read()]), size, "")
    if picture.format != "HEIF":  # whose draft would be the phone's thumbnail, which lacks the fine grain
        picture.draft("RGB", (side, side))
    exif = picture.getexif()
    if _is_deep(picture, data):
        stated_white = np.max(exif.get(ExifTags.Base.MaxSampleValue, 0)) if picture.format == "TIFF" else 0
        picture = _deep_picture(data, "PNG" if picture.format == "PNG" else "GTiff", stated_white)
        picture.getexif()[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation, 1)
    camera = _camera(exif)
    ImageOps.exif_transpose(picture, in_place=True)
    return Decoded(_reduced(_rgb(picture), side), size, camera)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise LimitError(_TOO_LARGE)
    if min(width, height) < MIN_SIDE:
        raise InputError(f"The image is {width}×{height} pixels; each side needs {MIN_SIDE}.")


def _camera(exif: Image.Exif) -> str:
    make, model = (
        str(exif.get(tag, "")).replace("\0", " ").split() for tag in (ExifTags.Base.Make, ExifTags.Base.Model)
    )
    # Many a model's name repeats its maker's.
    repeats = make and model and make[0].casefold() == model[0].casefold()
    return "".join(filter(str.isprintable, " ".join(model if repeats else make + model)))[:MAX_CAMERA_NAME]


def _reduced(picture: Image.Image, side: int) -> Image.Image:
    factor = min(picture.size) // side
    return picture.reduce(factor) if factor > 1 else picture


def _is_large_plain_png(picture: Image.Image, data: bytes) -> bool:
    if picture.format != "PNG" or picture.width * picture.height < LARGE_PIXELS:
        return False
    eight_bit_rgb = data[24:26] == b"\x08\x02" and not picture.has_transparency_data
    # PNG's own getexif decodes every pixel, in case the metadata follows them.
    return eight_bit_rgb and not Image.Image.getexif(picture) and b"eXIf" not in data


def _is_deep(picture: Image.Image, data: bytes) -> bool:
    """Whether a channel has over 8 bits. Pillow would clip such a grey picture, and keep a colour one's high bytes."""
    if picture.format == "PNG":
        return data[24] == 16
    bits = picture.getexif().get(ExifTags.Base.BitsPerSample, 8) if picture.format == "TIFF" else 8
    return np.max(bits) > 8 and picture.mode != "CMYK"


def _deep_picture(data: bytes, driver: str, stated_white: float = 0) -> Image.Image:
    with _with_gdal(data, driver) as file:
        _check_size(file.width, file.height)
        kinds = [kind.name for kind in file.colorinterp]
        colours = [1, 2, 3] if file.count >= 3 else [1]
        if bits := file.tags(1, "IMAGE_STRUCTURE").get("NBITS"):
            stated_white = 2 ** int(bits) - 1 if file.dtypes[0].startswith("uint") else 0
        # Writers fill in the largest value of the type, whatever the camera used.
        bands = list(eight_bit(file.read(colours), stated_white if stated_white < 65535 else None))
        if "alpha" in kinds:
            bands += list(eight_bit(file.read([kinds.index("alpha") + 1])))
    return Image.fromarray(np.dstack(bands).squeeze())


@contextmanager
def _with_gdal(data: bytes, driver: str) -> Iterator[Any]:
    """GDAL keeps every bit of a pixel, and decodes a large PNG in two thirds of Pillow's time."""
    from rasterio.io import MemoryFile

    with MemoryFile(data) as memory, memory.open(driver=driver) as file:
        yield file


def _rgb(picture: Image.Image) -> Image.Image:
    if picture.has_transparency_data:
        # What hides under transparent pixels is arbitrary: crop to what shows, and fill any holes with its mean.
        picture = picture.convert("RGBA")
        alpha = picture.getchannel("A")
        if alpha.getextrema()[0] != 255:
            mean = picture.resize((1, 1), Image.Resampling.BOX).convert("RGB").resize(picture.size)
            mean.paste(picture, mask=alpha)
            return mean.crop(alpha.getbbox())
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def jpeg(picture: Image.Image, side: int) -> bytes:
    """A small copy for a page, without the original's metadata."""
    small, file = picture.copy(), io.BytesIO()
    small.thumbnail((side, side), Image.Resampling.BILINEAR)
    small.save(file, "JPEG", quality=80, comment=b"")
    return file.getvalue()
