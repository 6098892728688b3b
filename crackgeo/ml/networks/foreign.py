"""A user's own Ultralytics model, in the place of VCDH-Net or LCFNet."""

from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor, nn
from ultralytics.nn.modules.head import OBB, Detect
from ultralytics.nn.tasks import torch_safe_load

from crackgeo.core.errors import InputError
from crackgeo.ml.networks.yolo import decode_boxes, pyramid

LUMA = (0.299, 0.587, 0.114)  # OpenCV's weights, by which a one-channel model's photos turned grey


class ForeignModel(nn.Module):
    """An Ultralytics detect, OBB or segment model. Only its boxes are used."""

    def __init__(self, path: Path, trusted: bool) -> None:
        """Load a .pt file. Unless it is `trusted`, it may hold only Ultralytics' own classes."""
        super().__init__()
        try:
            # Ultralytics would rewrite the path (it drops apostrophes and renames YOLOv5 files),
            # and then try to download what it no longer finds.
            with patch("ultralytics.utils.downloads.attempt_download_asset", str):
                saved = torch_safe_load(path.resolve(), safe_only=not trusted)[0]  # type: ignore[no-untyped-call]
            model = (saved.get("ema") or saved["model"]).float()
            self.model, head = model.model, model.model[-1]
        except (TypeError, KeyError, AttributeError, ImportError, OSError) as error:
            raise InputError(
                f"{path} is damaged, or holds more than an Ultralytics model. Loading such a file "
                "can run any code, so if you trust it, set 'trust_model' or pass --trust-model."
            ) from error
        if not isinstance(head, Detect) or head.cv2 is None:
            raise InputError(f"{path} is not an unfused detect, OBB or segment model. Name one.")
        self.channels = model.yaml.get("channels", 3)
        if self.channels not in (1, 3):
            raise InputError(f"{path} takes {self.channels} bands. Name an RGB or a grey model.")
        # Newer heads can also give finished boxes, in another layout and at most 300.
        head.end2end = False
        self.classes = [str(model.names[number]) for number in range(head.nc)]
        self.oriented = isinstance(head, OBB)
        self.stride_px = int(head.stride.max())

    def candidates(self, images: Tensor, view: str | None) -> tuple[Tensor, Tensor]:
        """Return the boxes before suppression, and a 1 per image to call it a drone's view."""
        if self.channels == 1:
            images = (images * images.new_tensor(LUMA)[:, None, None]).sum(dim=1, keepdim=True)
        boxes = decode_boxes(self.model[-1], pyramid(self, images))
        channels = 4 + len(self.classes) + self.oriented
        return boxes[:, :channels], torch.ones_like(boxes[:, 0, 0])
