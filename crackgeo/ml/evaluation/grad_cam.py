"""Grad-CAM (Selvaraju et al. 2017): which parts of a photo raise the detector's scores."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
import PIL.Image
import torch
from torch import Tensor
from ultralytics.nn.modules.head import Detect

from crackgeo.core.arrays import Array, Image
from crackgeo.core.files import atomically
from crackgeo.detect.networks import pad_images
from crackgeo.detect.photos import photo_zoom
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.examples import Example
from crackgeo.ml.networks import weights
from crackgeo.ml.networks.weights import Card

MAX_SIDE_PX = 2048  # gradients need every layer's output in memory
OPACITY = 0.6


def grad_cam(network: Any, card: Card, image: Image, view: str) -> Array:
    """Return a heat map (row, column) from 0 to 1, for an image at the detector's own scale.

    It explains the sum of the scores over the card's threshold, from the feature maps that enter
    the head. With no such score, it is all zero.
    """
    features: list[Tensor] = []
    hooks = [
        head.register_forward_pre_hook(lambda _, inputs: features.extend(inputs[0]))
        for head in network.modules()
        if isinstance(head, Detect)
    ]
    pixels = pad_images([image], card.stride_px, cv2.BORDER_CONSTANT)
    images = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255).requires_grad_()
    scores = network.candidates(images, view)[0][0, 4 : 4 + len(card.classes)]
    for hook in hooks:
        hook.remove()
    gradients = torch.autograd.grad(scores[scores >= card.threshold].sum(), features)
    heat = np.zeros(pixels.shape[1:3], np.float32)
    for feature, gradient in zip(features, gradients, strict=True):
        level = (gradient.mean(dim=(2, 3), keepdim=True) * feature).sum(dim=1).relu()
        heat += cv2.resize(level[0].detach().numpy(), heat.shape[::-1])
    heat = heat[: image.shape[0], : image.shape[1]]
    return heat / (heat.max() or 1)


def write_grad_cams(examples: Iterable[Example], models: Models, folder: Path) -> None:
    """Write a picture for each example: the photo, and beside it the same under its heat map."""
    network = weights.load(models.detector.path, models.detector.trusted)
    for number, example in enumerate(examples, start=1):
        view, photo = "ground" if example.kind == "ground" else "drone", example.image()
        zoom = min(photo_zoom(models, photo, view), MAX_SIDE_PX / max(photo.shape))
        image = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        heat = grad_cam(network, models.detector.card, image, view)
        colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
        overlay = cv2.addWeighted(image, 1 - OPACITY, colours[..., ::-1], OPACITY, 0)
        with atomically(folder / f"{number:03d}-{PurePosixPath(example.name).stem}.jpg") as draft:
            PIL.Image.fromarray(np.hstack([image, overlay])).save(draft, quality=90)
