"""From a tile's values to an image, and from a layer's scale to its legend."""

import math
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Annotated, Any

import numpy as np
from fastapi import Query
from PIL import Image
from rio_tiler.colormap import cmap
from rio_tiler.models import ImageData
from titiler.core.dependencies import DefaultDependency
from titiler.core.resources.enums import ImageType
from titiler.core.utils import render_image

from timbercube.errors import InputError
from timbercube.tiles.layers import Layer
from timbercube.tiles.scales import Classes, Ramp, Scale, colours_of

_VALUES_AS_THEY_ARE = (ImageType.tif, ImageType.tiff, ImageType.npy)
_LARGEST = 1e30


@dataclass
class Style(DefaultDependency):
    """TiTiler's two usual ways to change a layer's colours. Classes keep theirs."""

    rescale: Annotated[str | None, Query(description="The ends of a linear colour scale: `min,max`.")] = None
    colormap_name: Annotated[str | None, Query(description="One of rio-tiler's colour maps.")] = None


def styled(scale: Scale, rescale: str | None = None, colormap_name: str | None = None) -> Scale:
    if isinstance(scale, Classes):
        return scale
    if colormap_name:
        if colormap_name not in cmap.list():
            raise InputError(f"There is no colour map {colormap_name!r}. Give one of rio-tiler's, such as viridis.")
        scale = replace(scale, colours=colormap_name)
    if rescale:
        try:
            low, high = map(float, rescale.split(","))
        except ValueError:
            low = high = math.nan
        if not (-_LARGEST < low < high < _LARGEST and high - low > 1 / _LARGEST):
            raise InputError(f"rescale is {rescale!r}. Give two rising numbers, such as 0,10.")
        scale = Ramp(scale.colours, low, high)
    return scale


def render_tile(image: ImageData, output_format: ImageType | None, colormap: None, **style: str) -> tuple[bytes, str]:
    if output_format in _VALUES_AS_THEY_ARE:
        return render_image(image, output_format=output_format, add_mask=False, nodata=math.nan)
    scale = styled((image.metadata or {})["scale"], **style)
    entries = scale.entries(image.data[0])
    if output_format not in (None, ImageType.png):
        colours: dict[int, Any] = dict(enumerate(map(tuple, scale.palette.tolist())))
        return render_image(ImageData(np.ma.masked_equal(entries, 0)), colours, output_format)
    picture, file = Image.fromarray(entries), BytesIO()
    picture.putpalette(scale.palette[:, :3].tobytes())
    picture.save(file, "png", transparency=0, compress_level=1)
    return file.getvalue(), "image/png"


def legend(layer: Layer, style: Style) -> dict[str, Any]:
    scale = styled(layer.scale, **style.as_dict())
    colours = colours_of(scale, scale.stops)
    stops = [
        {"value": value, "label": scale.label(value), "colour": colour}
        for value, colour in zip(scale.stops.tolist(), colours, strict=True)
    ]
    kind = "classes" if isinstance(scale, Classes) else "log" if scale.log else "linear"
    about = {"title": layer.title, "meaning": layer.meaning, "unit": layer.unit, "notes": layer.notes}
    return about | {"scale": kind, "stops": stops, **layer.facts}
