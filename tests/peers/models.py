"""What the comparisons with peers share."""

import json
import os
import subprocess

import numpy as np
import torch


def gengap(folder, line):
    """The JSON that a command prints."""
    command = [os.environ["GENGAP_BIN"], *line.split(), "--json"]
    return json.loads(subprocess.check_output(command, cwd=folder))


def outputs(folder, model, inputs):
    found = gengap(folder, f"predict {model} {inputs} --outputs")["predictions"]
    return np.array([example["outputs"] for example in found], np.float32)


def exported(folder, model, x, dynamo, symbolic=True, **options):
    """Write model.onnx and x.npy, and give PyTorch's outputs."""
    model.eval()
    if symbolic and dynamo:
        options["dynamic_shapes"] = ({0: torch.export.Dim("batch")},)
    elif symbolic:
        options["dynamic_axes"] = {"x": {0: "batch"}}
    torch.onnx.export(
        model, (x[:2],), folder / "model.onnx", dynamo=dynamo, input_names=["x"], **options
    )
    np.save(folder / "x.npy", x)
    with torch.no_grad():
        return model(x).flatten(1).numpy()


def calibrated(model, x):
    """The model with batch norm that has seen data and is far from the identity."""
    for module in model.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.momentum = 0.7
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
            torch.nn.init.uniform_(module.bias, -0.5, 0.5)
    with torch.no_grad():
        model.train()(x)
    return model
