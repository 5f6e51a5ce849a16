"""Each operator and attribute gives onnxruntime's outputs, or is refused."""

import numpy as np
import onnx
import onnxruntime
import pytest
from models import gengap, outputs
from onnx_graphs import REFUSED, RUN, VECTOR, graph, step


def saved(folder, model, shape):
    onnx.save(model, folder / "model.onnx")
    x = np.random.default_rng(0).normal(size=(3, *shape[1:])).astype(np.float32)
    np.save(folder / "x.npy", x)
    return x


@pytest.mark.parametrize("name", RUN)
def test_a_graph_gives_the_same_outputs(tmp_path, name):
    x = saved(tmp_path, graph(*RUN[name]), RUN[name][1])
    # Its optimizer changes what an average after a Pad counts, in old operator sets.
    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [wanted] = onnxruntime.InferenceSession(tmp_path / "model.onnx", plain).run(None, {"x": x})
    found = outputs(tmp_path, "model.onnx", "x.npy")
    np.testing.assert_allclose(found, wanted.reshape(3, -1), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", REFUSED)
def test_a_lookalike_gives_only_its_weights(tmp_path, name):
    saved(tmp_path, graph(*REFUSED[name]), REFUSED[name][1])
    record = gengap(tmp_path, "measure model.onnx --only parameters")
    assert "the ONNX graph cannot be run" in " ".join(record["warnings"])


def test_the_highest_operator_set_holds(tmp_path):
    model = graph(6, VECTOR, step("Relu"))
    model.opset_import.add(domain="ai.onnx", version=13)
    x = saved(tmp_path, model, VECTOR)
    wanted = (x @ onnx.numpy_helper.to_array(model.graph.initializer[0])).clip(0)
    np.testing.assert_allclose(outputs(tmp_path, "model.onnx", "x.npy"), wanted, atol=1e-5)
