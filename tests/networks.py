"""Small ONNX networks with random weights, in the forms that speaker networks come in."""

import numpy as np
import pytest

SHERPA = {"framework": "wespeaker", "language": "English", "sample_rate": 16000, "normalize_samples": 0}


def write_network(path, *, shape=("B", "T", 80), name="feats", dim=32, seed=0, metadata=None, pool=True, **saving):
    """Two convolutions over time, the mean and deviation of their outputs, and a projection."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    make, rng, width = onnx.helper, np.random.default_rng(seed), 48
    waveform = len(shape) == 2 or shape[1] == 1
    first = (width, 1, 400) if waveform else (width, shape[2] if isinstance(shape[2], int) else shape[1], 3)
    shapes = {"first": first, "second": (width, width, 3), "last": (2 * width, dim)}
    weights = {key: (rng.standard_normal(size) / np.prod(size[1:]) ** 0.5).astype("f") for key, size in shapes.items()}
    weights["last"] -= weights["last"].mean(axis=0)  # Otherwise every recording has nearly the same vector.
    weights["one_channel"] = np.array([1, 1, -1])
    nodes = [
        make.make_node("Reshape", [name, "one_channel"], ["a"])
        if waveform
        else make.make_node("Transpose", [name], ["a"], perm=[0, 2, 1]),
        make.make_node("Conv", ["a", "first"], ["b"], strides=[160 if waveform else 1]),
        make.make_node("Relu", ["b"], ["c"]),
        make.make_node("Conv", ["c", "second"], ["d" if pool else "embs"]),
    ]
    if pool:
        nodes += [
            make.make_node("ReduceMean", ["d"], ["mean"], axes=[2], keepdims=0),
            make.make_node("Mul", ["d", "d"], ["squares"]),
            make.make_node("ReduceMean", ["squares"], ["power"], axes=[2], keepdims=0),
            make.make_node("Sqrt", ["power"], ["deviation"]),
            make.make_node("Concat", ["mean", "deviation"], ["pooled"], axis=1),
            make.make_node("MatMul", ["pooled", "last"], ["embs"]),
        ]
    graph = make.make_graph(
        nodes,
        "network",
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)],
        [make.make_tensor_value_info("embs", onnx.TensorProto.FLOAT, ("B", dim) if pool else ("B", width, "N"))],
        [onnx.numpy_helper.from_array(value, key) for key, value in weights.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8)
    if metadata:
        make.set_model_props(model, {key: str(value) for key, value in {"output_dim": dim, **metadata}.items()})
    onnx.save(model, path, **saving)
    return path
