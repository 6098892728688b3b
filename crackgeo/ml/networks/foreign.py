"""A user's own Ultralytics model, in the place of VCDH-Net or LCFNet."""

from pathlib import Path

import torch
from torch import Tensor, nn
from ultralytics.nn.modules.head import OBB, Detect
from ultralytics.nn.tasks import torch_safe_load

from crackgeo.core.errors import InputError
from crackgeo.ml.networks.yolo import pyramid


class ForeignModel(nn.Module):
    """Detect, OBB or segment. Only its boxes are used: lines come from the tracer."""

    def __init__(self, path: Path, trusted: bool) -> None:
        super().__init__()
        try:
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
        # Newer heads can also give finished boxes, in another layout and at most 300.
        head.end2end = False
        self.classes = [str(model.names[number]) for number in range(head.nc)]
        self.oriented = isinstance(head, OBB)

    def candidates(self, images: Tensor, view: str | None) -> tuple[Tensor, Tensor]:
        outputs = self.model[-1](pyramid(self, images))
        while not isinstance(outputs, Tensor):
            outputs = outputs[0]
        columns = 4 + len(self.classes) + self.oriented
        return outputs[:, :columns], torch.ones_like(outputs[:, 0, 0])
