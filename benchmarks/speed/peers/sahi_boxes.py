"""Run SAHI at its fastest, and print the seconds that it takes after start-up.

    python sahi_boxes.py RASTER WORK SIDE_PX BACKEND

Slices of 1024 px are shrunk to SIDE_PX. The YOLO11n is untrained, so SAHI has no boxes to merge.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import PIL.Image
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from ultralytics import YOLO

raster, work, side_px, backend = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
PIL.Image.MAX_IMAGE_PIXELS = None
weights = work / f"yolo11n-{side_px}.pt"
exported = work / f"{weights.stem}_openvino_model"
if not exported.exists():
    YOLO("yolo11n.yaml").save(weights)
    YOLO(weights).export(format="openvino", imgsz=side_px)
model = AutoDetectionModel.from_pretrained(
    "ultralytics",
    model_path=str(exported if backend == "openvino" else weights),
    image_size=side_px,
    confidence_threshold=0.25,
    device="cpu",
)
model.perform_inference(np.zeros((1024, 1024, 3), np.uint8))
if backend == "pytorch":
    import torch

    torch.set_num_threads(os.cpu_count())  # Ultralytics leaves a core idle
start = time.perf_counter()
get_sliced_prediction(
    raster,
    model,
    slice_height=1024,
    slice_width=1024,
    overlap_height_ratio=0.0625,
    overlap_width_ratio=0.0625,
    perform_standard_pred=False,
    verbose=0,
)
print(time.perf_counter() - start)
