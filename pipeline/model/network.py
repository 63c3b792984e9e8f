"""Running a speaker network in an ONNX file on samples."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...errors import InputError
from ...features import FilterBanks
from .hub import import_onnxruntime, read_network

# A network's memory grows with its input: a ResNet34's by about 5 MB a second. Longer audio goes in equal pieces.
PIECE_S = 60
OUTPUT_NAMES = ("embs", "embedding", "embeddings")
SIGNATURES = (
    "ivkit runs networks with one float input of any length, either filter banks (batch, frames, bands) or a "
    "waveform (batch, samples), and an output (batch, dim)"
)


class Network:
    """An ONNX speaker network. `graph` is the file's content, and `name` stands for it in messages.

    It takes samples at `sample_rate` Hz, through `filter_banks` unless it has its own front end, and gives vectors
    of `dim` numbers.
    """

    def __init__(self, graph: bytes, name: str = "the network") -> None:
        self.graph, self.name = graph, name
        self._session = _open(graph, name, 1)
        self._sessions = {1: self._session}  # A session's number of threads is fixed.
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        chosen = [each for each in outputs if each.name in OUTPUT_NAMES or len(outputs) == 1]
        if len(inputs) != 1 or inputs[0].type != "tensor(float)" or len(chosen) != 1:
            raise self._unknown()
        self._input, self._output = inputs[0], chosen[0]
        metadata = self._session.get_modelmeta().custom_metadata_map
        rate = metadata.get("sample_rate", "16000")
        if not (rate.isdecimal() and 4000 <= int(rate) <= 192000):
            raise InputError(f"{name}: its metadata gives the sample rate {rate!r}. Give one in hertz, such as 16000.")
        self.sample_rate = int(rate)
        self._scale = 32768.0 if metadata.get("normalize_samples") == "0" else 1.0
        match [size if isinstance(size, int) and size > 0 else None for size in self._input.shape]:
            case [1 | None, None] | [1 | None, 1, None]:
                self.filter_banks = None
            case [1 | None, None, int(bands)] if 20 <= bands <= 128:
                self.filter_banks = self._filter_banks(bands, metadata)
            case _:
                raise self._unknown()
        self.dim = self._dim()

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """From an .onnx file, `hf://OWNER/NAME/FILE` or `pretrained`."""
        return cls(read_network(name), str(name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.graph, self.name)

    def __call__(self, samples: np.ndarray, threads: int = 1) -> np.ndarray:
        """The float32 (dim,) vector of (n,) samples whose full scale is 1: the mean over pieces of up to a minute."""
        if threads not in self._sessions:
            self._sessions[threads] = _open(self.graph, self.name, threads)
        pieces = np.array_split(samples, math.ceil(len(samples) / self.sample_rate / PIECE_S))
        return np.array([self._run(piece, threads).ravel() for piece in pieces], np.float32).mean(axis=0)

    def _run(self, samples: np.ndarray, threads: int = 1) -> np.ndarray:
        if self.filter_banks:
            batch = self.filter_banks.extract(samples)[None]
        else:
            batch = np.asarray(samples * self._scale, np.float32).reshape(*[1] * (len(self._input.shape) - 1), -1)
        try:
            return self._sessions[threads].run([self._output.name], {self._input.name: batch})[0]
        except Exception as error:  # onnxruntime's errors have no narrower base class.
            raise InputError(
                f"{self.name} failed on {len(samples) / self.sample_rate:.2f} s of audio ({error}). "
                "Export it with an input of any length, or give a longer recording."
            ) from None

    def _filter_banks(self, bands: int, metadata: Mapping[str, str]) -> FilterBanks:
        rate, framework = self.sample_rate, metadata.get("framework")
        normalization = metadata.get("feature_normalize_type", "")
        if framework is None:  # A file of the makers themselves, who differ only in these.
            if self._input.name == "feature":  # 3D-Speaker
                return FilterBanks(sample_rate=rate, bands=bands, scale=1, remove_mean=True)
            return FilterBanks(sample_rate=rate, bands=bands, window="hamming", remove_mean=True)
        if framework not in ("wespeaker", "3d-speaker") or normalization not in ("", "global-mean"):
            raise InputError(
                f"{self.name}: its metadata asks for the features of {framework!r} with the normalisation "
                f"{normalization or 'none'!r}. ivkit knows those of wespeaker and 3d-speaker, with global-mean or none."
            )
        # sherpa-onnx's copy. Its features are sherpa-onnx's, so that the two programs' vectors can be mixed.
        return FilterBanks(
            sample_rate=rate,
            bands=bands,
            top_margin_hz=400,
            snip_edges=False,
            scale=self._scale,
            remove_mean=bool(normalization),
        )

    def _dim(self) -> int:
        shape = self._output.shape
        if not (len(shape) == 2 and isinstance(shape[1], int)):
            # Exporters often leave sizes open. An output that grows with the audio is no speaker vector.
            noise = np.random.default_rng(0).normal(0, 0.05, 2 * self.sample_rate)
            shape, longer = (np.shape(self._run(part)) for part in (noise[: self.sample_rate], noise))
            if shape != longer or not shape or np.prod(shape) != shape[-1]:
                raise self._unknown()
        if shape[-1] < 2:
            raise self._unknown()
        return int(shape[-1])

    def _unknown(self) -> InputError:
        def describe(values: list[Any]) -> str:
            return ", ".join(
                f"{each.name} {each.type.removeprefix('tensor(').removesuffix(')')} "
                f"({', '.join(str(size or '?') for size in each.shape)})"
                for each in values
            )

        return InputError(
            f"{self.name} is not a speaker network that ivkit knows: it takes {describe(self._session.get_inputs())} "
            f"and gives {describe(self._session.get_outputs())}. {SIGNATURES}. "
            "Export it in that form, or wrap it in a Python function."
        )


def _open(graph: bytes, name: str, threads: int) -> Any:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.enable_mem_pattern = False  # A pattern is planned anew for each length of input, and so for each recording.
    # Weights in a second file would be missing from the fingerprint and from model.npz, so none may be found.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    try:
        return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(
            f"{name}: cannot be read as an ONNX network ({str(error).strip()}). Copy it again. If its weights are in "
            "a second file, save both as one: onnx.save(onnx.load(OLD), NEW)."
        ) from None
