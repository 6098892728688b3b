"""Run by the system's Python, which has QGIS. Does what an analyst would, and prints JSON.

in_qgis.py render GEOPACKAGE_OR_PROJECT PICTURE
in_qgis.py review GEOPACKAGE    # saves a review, and keeps editing until stdin closes
"""

import json
import os
import sys

from qgis import core
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor


def layer_of(path, name):
    return core.QgsVectorLayer(f"{path}|layername={name}", name, "ogr")


def render(path, picture):
    project = core.QgsProject.instance()
    if path.endswith(".qgz"):
        assert project.read(path)
        shown = project.layerTreeRoot().checkedLayers()
    else:
        parts = core.QgsProviderRegistry.instance().querySublayers(path)
        project.addMapLayers([layer_of(path, part.name()) for part in parts])
        names = ("new_cracks", "extended_cracks", "cracks")
        shown = [project.mapLayersByName(name)[0] for name in names]
    settings = core.QgsMapSettings()
    settings.setLayers(shown)
    settings.setDestinationCrs(shown[0].crs())
    settings.setOutputSize(QSize(1400, 900))
    settings.setBackgroundColor(QColor("white"))
    settings.setExtent(shown[2].extent().buffered(0.8))
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(picture)

    facts = {}
    for layer in project.mapLayers().values():
        fact = facts[layer.name()] = {"valid": layer.isValid()}
        if isinstance(layer, core.QgsVectorLayer) and layer.isSpatial():
            fact["renderer"] = layer.renderer().type()
            fact["temporal"] = layer.temporalProperties().isActive()
            fact["widgets"] = {
                f.displayName(): f.editorWidgetSetup().type() for f in layer.fields()
            }
    print(json.dumps(facts))


def review(path):
    layer = layer_of(path, "extended_cracks")
    layer.startEditing()
    feature = next(layer.getFeatures())
    feature["review"], feature["note"] = "rejected", "<b>tyre mark</b>"
    assert layer.updateFeature(feature)
    assert layer.commitChanges()
    layer.startEditing()
    print(json.dumps(feature["change_id"]), flush=True)
    sys.stdin.read()
    feature["note"] = "=<b>tyre mark</b>"
    assert layer.updateFeature(feature)
    assert layer.commitChanges()


os.environ["QT_QPA_PLATFORM"] = "offscreen"
application = core.QgsApplication([], False)
application.initQgis()
{"render": render, "review": review}[sys.argv[1]](*sys.argv[2:])
application.exitQgis()
