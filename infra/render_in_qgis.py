"""Open files in QGIS without a screen, and draw them side by side. Exits 1 if a layer is invalid, blank or grey.

Needs Debian's python3-qgis and qgis-providers, and so the system's Python:

    /usr/bin/python3 infra/render_in_qgis.py picture.png maps/project.qgs maps/Betula-reach.tif run/plots.gpkg

A source may also be the URL of WMTS capabilities, of which the demo's expected strontium in birch is drawn.
"""

import os
import sys
from urllib.parse import quote

from qgis.core import (
    QgsApplication,
    QgsMapLayer,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QImage, QPainter

SIDE = 480
WMTS_LAYER = "Betula-Sr-expected_WebMercatorQuad_default"


def opened(source: str) -> list[QgsMapLayer]:
    """The layers that a user would see, the top one first."""
    if source.endswith(".qgs"):
        project = QgsProject.instance()
        if not project.read(source) or not all(layer.isValid() for layer in project.mapLayers().values()):
            sys.exit(f"{source} has layers that QGIS cannot open.")
        print(f"{source}: {project.count()} layers in {project.crs().authid()}")
        return project.layerTreeRoot().checkedLayers()
    if "://" in source:
        choice = f"layers={WMTS_LAYER}&styles={WMTS_LAYER}&tileMatrixSet=WebMercatorQuad"
        return [QgsRasterLayer(f"crs=EPSG:3857&format=image/png&{choice}&url={quote(source)}", source, "wms")]
    return [QgsVectorLayer(source) if source.endswith(".gpkg") else QgsRasterLayer(source)]


def drawn(layers: list[QgsMapLayer]) -> QImage:
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(layers[-1].crs())
    settings.setOutputSize(QSize(SIDE, SIDE))
    settings.setExtent(layers[-1].extent())
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage()


def has_colour(image: QImage) -> bool:
    return any(image.pixelColor(x, y).saturation() > 40 for x in range(0, SIDE, 4) for y in range(0, SIDE, 4))


def main(picture: str, *sources: str) -> None:
    images = []
    for source in sources:
        layers = opened(source)
        if not all(layer.isValid() for layer in layers):
            sys.exit(f"QGIS cannot open {source}.")
        images.append(drawn(layers))
    sheet = QImage(SIDE * len(images), SIDE, QImage.Format_RGB32)
    painter = QPainter(sheet)
    for position, image in enumerate(images):
        painter.drawImage(position * SIDE, 0, image)
    painter.end()
    sheet.save(picture)
    if grey := [source for source, image in zip(sources, images, strict=True) if not has_colour(image)]:
        sys.exit(f"These are blank or grey: {', '.join(grey)}")


if __name__ == "__main__":
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    application = QgsApplication([], False)
    application.initQgis()
    main(*sys.argv[1:])
    application.exitQgis()
