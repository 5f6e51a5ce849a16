"""`--all` on the pretrained ResNet-18 with 1,000 images of 224 × 224, against its budget.

The images are CIFAR-10's, enlarged. Their labels are the network's own answers, since the costly
measures skip a network that is no better than guessing.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
import torch
from harness import Figure, gengap
from images import examples

COUNT, SIDE, MINUTES = 1000, 224, 10


def figures(_rounds: int) -> Iterator[Figure]:
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    x = torch.tensor(examples("cifar-10")[0][:COUNT]) / 255
    x = torch.nn.functional.interpolate((x - 0.45) / 0.225, SIDE, mode="bilinear")
    with torch.no_grad():
        y = torch.cat([model(batch).argmax(1) for batch in torch.split(x, 50)])
    threads = min(2, os.cpu_count() or 1)
    with tempfile.TemporaryDirectory() as folder:
        data, graph = Path(folder, "images.npz"), Path(folder, "resnet18.onnx")
        np.savez(data, x=x.numpy(), y=y.numpy())
        torch.onnx.export(model, (x[:2],), graph, verbose=False)
        options = ["--data", data, "--task", "classification", "--threads", threads, "--json"]
        done = gengap("measure", graph, "--all", *options)
    entries = done.json()["measures"]
    skipped = {name: it["skipped"] for name, it in entries.items() if "skipped" in it}
    print(*(f"  {name}: {reason}" for name, reason in skipped.items()), sep="\n")
    remark = f"{len(entries) - len(skipped)} measures, within {MINUTES} min"
    assert done.seconds < 60 * MINUTES
    work = f"`--all`, ResNet-18, {COUNT:,} images"
    yield Figure(work, done.seconds, threads, peak_bytes=done.peak_bytes, remark=remark)
