"""Small ONNX graphs that spell each operator and attribute in the ways that its versions allow.

A case is an operator set, the input's shape, and steps. Each step is an operator with its inputs
and attributes. `H` is the output of a first layer, `LAST` that of the step before, an integer the
output of that step, and an array a stored tensor.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

H, LAST = "h", "last"
VECTOR, SEQUENCE, IMAGE = ("n", 4), ("n", 2, 7), ("n", 2, 6, 5)


def w(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def f(*values):
    return np.array(values[0] if len(values) == 1 else values, np.float32)


def i(*values):
    return np.array(values, np.int64)


def step(operator, *inputs, **attributes):
    return operator, inputs or (LAST,), attributes


def graph(opset, shape, *steps):
    stored, last = [], H

    def name(value):
        if isinstance(value, np.ndarray):
            stored.append(numpy_helper.from_array(value, f"w{len(stored)}"))
            return stored[-1].name
        return last if value == LAST else value if isinstance(value, str) else f"v{value}"

    first = "MatMul" if len(shape) == 2 else "Conv"
    weights = name(w(shape[1], shape[1], *[1] * (len(shape) - 2)))
    nodes = [helper.make_node(first, ["x", weights], [H])]
    for index, (operator, inputs, attributes) in enumerate(steps):
        inputs = [] if operator == "Constant" else [name(each) for each in inputs]
        nodes.append(helper.make_node(operator, inputs, [last := f"v{index}"], **attributes))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info(last, TensorProto.FLOAT, None)
    whole = helper.make_graph(nodes, "g", [x], [y], stored)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def pool(kind, opset=19, shape=IMAGE, **attributes):
    return opset, shape, step(f"{kind}Pool", **attributes)


def padded(value, *steps):
    return 19, IMAGE, step("Pad", H, i(0, 0, 1, 0, 0, 0, 1, 2), f(value)), *steps


NORM = (H, w(2), w(2), w(2), f(0.5, 2))
HALVING = {"kernel_shape": [3, 3], "strides": [2, 2]}
ZERO = np.array(0, np.int64)

# gengap must give onnxruntime's outputs for these.
RUN = {
    "gemm": (7, VECTOR, step("Gemm", H, w(3, 4), w(1, 3), alpha=0.5, beta=-2.0, transB=1)),
    "gemm with one bias": (11, VECTOR, step("Gemm", H, w(4, 3), f(2))),
    "gemm from the left": (
        *(13, VECTOR, step("Gemm", w(4, 3), H, w(3, 1), transA=1, transB=1)),
        step("Transpose"),
    ),
    "matmul of turned halves": (
        *(13, VECTOR, step("Cast", w(3, 4).astype(np.float16), to=1), step("Transpose")),
        step("MatMul", H, LAST),
    ),
    "conv": (
        *(11, IMAGE),
        step("Conv", H, w(4, 1, 2, 3), w(4), group=2, pads=[0, 1, 2, 0], dilations=[2, 1]),
    ),
    "conv same upper": (7, IMAGE, step("Conv", H, w(1, 2, 2, 4), auto_pad="SAME_UPPER")),
    "conv same lower": (
        *(11, IMAGE),
        step("Conv", H, w(1, 2, 3, 2), auto_pad="SAME_LOWER", strides=[2, 2]),
    ),
    "conv of a sequence": (11, SEQUENCE, step("Conv", H, w(3, 2, 3), strides=[2], pads=[2, 0])),
    "conv after a pad": padded(0, step("Conv", LAST, w(1, 2, 3, 3), auto_pad="VALID")),
    "max": pool("Max", 8, **HALVING, pads=[1, 0, 0, 2], storage_order=1),
    "max rounded up": pool("Max", **HALVING, pads=[1, 1, 1, 1], ceil_mode=1, dilations=[1, 2]),
    "max same": pool("Max", **HALVING, auto_pad="SAME_LOWER"),
    "max after a pad": padded(-np.inf, step("MaxPool", **HALVING)),
    "mean": pool("Average", 7, **HALVING, pads=[1, 0, 0, 2]),
    "mean with pads": pool("Average", 7, **HALVING, pads=[1, 0, 0, 2], count_include_pad=1),
    "mean rounded up": pool("Average", **HALVING, pads=[1] * 4, count_include_pad=1, ceil_mode=1),
    "mean dilated": pool("Average", shape=SEQUENCE, kernel_shape=[2], dilations=[3], pads=[1, 1]),
    "mean same": pool("Average", **HALVING, auto_pad="SAME_UPPER"),
    "mean after a pad": padded(0, step("AveragePool", **HALVING, pads=[0, 1, 1, 0])),
    "global max": pool("GlobalMax", 7, SEQUENCE),
    "reduced by attribute": (11, IMAGE, step("ReduceMean", axes=[-1], keepdims=0)),
    "reduced by input": (18, IMAGE, step("ReduceMax", H, i(3, 2))),
    "pad by attribute": (
        *(7, SEQUENCE, step("Pad", pads=[0, 0, 1, 0, 0, 1], value=0.0)),
        step("AveragePool", kernel_shape=[2]),
    ),
    "pad of some axes": (
        *(18, IMAGE, step("Pad", H, i(1, 2), "", i(-2))),
        step("Conv", LAST, w(1, 2, 2, 2)),
    ),
    "batch norm": (7, IMAGE, step("BatchNormalization", *NORM, epsilon=0.1, spatial=1)),
    "batch norm of a branch": (
        *(15, SEQUENCE, step("BatchNormalization", *NORM, momentum=0.5)),
        *(step("Sum", LAST, H, H), step("Sub", H, LAST)),
    ),
    "constants": (
        *(13, IMAGE, step("Sub", w(6, 1), H), step("Div", LAST, w(2, 1, 5))),
        *(step("Neg"), step("Mul", f(3), LAST), step("Add", LAST, w(5))),
    ),
    "clip by attribute": (7, VECTOR, step("Clip", max=0.5), step("LeakyRelu")),
    "clip by input": (13, VECTOR, step("Clip", H, "", f(1)), step("PRelu", LAST, f(0.2))),
    "clip past itself": (13, VECTOR, step("Clip", H, f(1), f(-1))),
    "defaults": (14, VECTOR, *map(step, ["Elu", "HardSwish", "HardSigmoid", "Softplus", "Tanh"])),
    "gelu": (20, VECTOR, step("Gelu"), step("Gelu", approximate="tanh")),
    "spelt relu": (
        *(13, VECTOR, step("Greater", H, f(0)), step("Where", LAST, H, f(0))),
        *(step("Sub", LAST, f(1)), step("Max", LAST, f(0))),
    ),
    "spelt silu": (13, VECTOR, step("Sigmoid"), step("Mul", H, LAST)),
    "spelt softplus": (
        *(13, VECTOR, step("Exp"), step("Add", LAST, f(1)), step("Log")),
        *(step("Greater", H, f(20)), step("Where", LAST, H, 2)),
    ),
    "dropout": (10, VECTOR, step("Dropout", ratio=0.5), step("Identity")),
    "joined": (13, IMAGE, step("Relu"), step("Concat", H, LAST, H, axis=-3), step("Flatten")),
    "axes by attribute": (11, VECTOR, step("Unsqueeze", axes=[-1, 1]), step("Squeeze", axes=[1])),
    "squeezed": (
        *(13, IMAGE, step("GlobalAveragePool"), step("Squeeze")),
        step("Gemm", LAST, w(2, 3)),
    ),
    "a fixed batch": (
        *(13, (3, 2, 7), step("Reshape", H, i(3, -1, 0)), step("Reshape", LAST, i(3, 14))),
        step("MatMul", LAST, w(14, 2)),
    ),
    "a computed shape": (
        *(15, IMAGE, step("Shape"), step("Gather", LAST, ZERO), step("Unsqueeze", LAST, i(0))),
        *(step("Shape", H, start=-3), step("Slice", LAST, i(-1), i(-9), i(0), i(-1))),
        *(step("Concat", 2, LAST, axis=0), step("Reshape", H, LAST), step("Add", LAST, w(6, 2))),
    ),
    "computed constants": (
        *(13, VECTOR, step("Constant", value_ints=[4]), step("ConstantOfShape")),
        *(step("Constant", value_floats=[2.0]), step("Expand", LAST, 0), step("Add", 1, LAST)),
        *(step("Sqrt"), step("Slice", w(9), i(1), i(99), i(0), i(2)), step("Pow", 5, LAST)),
        step("Mul", H, LAST),
    ),
    "integers divide whole": (
        *(13, VECTOR, step("Less", f(0), f(1)), step("Where", LAST, i(-7), i(1))),
        *(step("Div", LAST, i(2)), step("Mod", LAST, i(5)), step("Cast", to=1)),
        step("Mul", H, LAST),
    ),
    "an integer's power": (
        *(13, VECTOR, step("Pow", i(7), f(0.5)), step("Cast", to=1)),
        step("Mul", H, LAST),
    ),
}

# gengap has no operation for these, and must not take them for one that it has.
REFUSED = {
    "a low threshold": (13, VECTOR, step("Greater", H, f(0.02)), step("Where", LAST, H, f(0))),
    "fine steps": (
        *(13, VECTOR, step("Relu"), step("Mul", LAST, f(2048)), step("Floor")),
        step("Div", LAST, f(2048)),
    ),
    "a cast like bytes": (
        *(15, VECTOR, step("CastLike", H, np.array(1, np.int8))),
        step("Cast", to=1),
    ),
    "a cast like a flag": (
        *(15, VECTOR, step("CastLike", f(0.5), np.array(True)), step("Cast", to=1)),
        step("Mul", H, LAST),
    ),
    "a softmax of one": (13, VECTOR, step("MatMul", H, w(4, 1)), step("Softmax")),
    "a softmax of each place": (13, IMAGE, step("Softmax", axis=1)),
    "another kernel": (11, IMAGE, step("Conv", H, w(1, 2, 2, 2), kernel_shape=[1, 4])),
    "a huge constant": (
        *(13, VECTOR, step("Expand", f(1), i(4, 1 << 24))),
        step("MatMul", H, LAST),
    ),
    "a mirrored pad": (
        *(13, SEQUENCE, step("Pad", H, i(0, 0, 1, 0, 0, 1), mode="reflect")),
        step("MaxPool", kernel_shape=[2]),
    ),
}
