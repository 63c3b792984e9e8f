"""Time ivkit beside sherpa-onnx on one ONNX file, with the same threads.

usage: python benchmarks/network.py [NETWORK.onnx]

A given file needs sherpa-onnx's metadata. Without one, a ResNet34 of WeSpeaker's shape with random weights is built,
which takes the same time as a trained one. Needs the extra `test`.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from timing import show

from ivkit.pipeline.model.network import Network
from ivkit.ubm.threads import single_threaded_blas

RATE = 16000
STAGES = ((32, 3), (64, 4), (128, 6), (256, 3))  # The channels and residual blocks of each.


def write_resnet34(path: Path) -> Path:
    rng, nodes, weights = np.random.default_rng(0), [], []

    def node(operator: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                weights.append(numpy_helper.from_array(value, f"w{len(weights)}"))
            names.append(value if isinstance(value, str) else weights[-1].name)
        nodes.append(helper.make_node(operator, names, [f"n{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return nodes[-1].output[0]

    def random(*shape: int) -> np.ndarray:
        return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    def convolve(value: str, before: int, after: int, size: int, stride: int) -> str:
        return node("Conv", value, random(after, before, size, size), pads=[size // 2] * 4, strides=[stride] * 2)

    value, before = node("Unsqueeze", node("Transpose", "feats", perm=[0, 2, 1]), np.array([1])), 32
    value = node("Relu", convolve(value, 1, before, 3, 1))
    for after, blocks in STAGES:
        for _ in range(blocks):
            stride = after // before
            inner = convolve(node("Relu", convolve(value, before, after, 3, stride)), after, after, 3, 1)
            shortcut = value if stride == 1 else convolve(value, before, after, 1, stride)
            value, before = node("Relu", node("Add", inner, shortcut)), after
    moments = [node("ReduceMean", each, axes=[3], keepdims=0) for each in (value, node("Mul", value, value))]
    pooled = node("Flatten", node("Concat", moments[0], node("Sqrt", moments[1]), axis=1))
    output = node("Gemm", pooled, random(256, 5120), transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet34",
        [helper.make_tensor_value_info("feats", onnx.TensorProto.FLOAT, ["B", "T", 80])],
        [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["B", 256])],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    facts = {"framework": "wespeaker", "language": "none", "output_dim": "256", "normalize_samples": "0"}
    helper.set_model_props(model, facts | {"sample_rate": str(RATE)})
    onnx.save(model, path)
    return path


def sherpa(path: Path, threads: int) -> Callable[[np.ndarray], np.ndarray]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # sherpa-onnx brings its own onnxruntime.
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(path), num_threads=threads)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def embed(samples: np.ndarray) -> np.ndarray:
        stream = extractor.create_stream()
        stream.accept_waveform(RATE, samples)
        stream.input_finished()
        return np.array(extractor.compute(stream))

    return embed


def compare(path: Path) -> None:
    samples = np.random.default_rng(0).normal(0, 0.1, 10 * RATE).astype(np.float32)
    for threads in (1, 2):
        programs = {"ivkit": partial(Network(path.read_bytes()), threads=threads), "sherpa-onnx": sherpa(path, threads)}
        times = {name: [] for name in programs}
        for turn in range(9):  # In turns, so that both meet the same machine; no two recordings are equally long.
            for name, embed in programs.items():
                start = time.perf_counter()
                embed(samples[turn * 160 :])
                times[name].append(time.perf_counter() - start)
                time.sleep(0.2)  # Idle threads spin for a while, and would slow the other program.
        for name, seconds in times.items():
            show(f"{name}, {len(samples) / RATE:.0f} s of audio, {threads} thread(s)", f"{min(seconds) * 1000:.0f} ms")
        ours, theirs = (embed(samples) for embed in programs.values())
        show("cosine between the two", f"{ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs):.6f}")


if __name__ == "__main__":
    # A model limits BLAS like this around its network, whose cores idle BLAS threads would take.
    with tempfile.TemporaryDirectory() as folder, single_threaded_blas():
        compare(Path(sys.argv[1]) if sys.argv[1:] else write_resnet34(Path(folder, "resnet34.onnx")))
