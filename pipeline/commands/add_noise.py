"""`ivkit add-noise`: filter speech and add noise to it, for one file or a list."""

import functools
import io
import sys
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ...errors import InputError
from ..formats.atomic import replacing

if TYPE_CHECKING:
    import numpy as np

FORMATS = {".wav": "WAV", ".flac": "FLAC", ".sph": "NIST", ".raw": "RAW"}
LOGGED = ("snr_db", "offset", "gain", "speech_db", "noise_db", "overflow_db")


def add_noise(
    source: Annotated[Path, Argument(metavar="IN", help="Speech, or with --list a list of such files.")],
    output: Annotated[Path, Argument(metavar="OUT", help="A .wav, .flac, .sph or .raw file, or a list of them.")],
    noise: Annotated[Path | None, Option(help="The noise recording, at any rate.")] = None,
    snr: Annotated[float | None, Option(help="Signal-to-noise ratio in dB.")] = None,
    snr_range: Annotated[float, Option(help="Draw each file's SNR from up to this many dB above --snr.")] = 0.0,
    offset: Annotated[int | None, Option(help="First noise sample, at the speech's rate. Default: seeded.")] = None,
    seed: Annotated[int, Option(min=0, help="Combined with each file's samples.")] = 0,
    weighting: Annotated[str, Option(help="Filter for measuring: g712, flat, flat-4khz, a, psophometric.")] = "g712",
    meter: Annotated[Literal["p56", "detector"], Option(help="How the speech level is measured.")] = "p56",
    output_filter: Annotated[str | None, Option("--filter", help="Filter the output: g712, p341, irs, mirs.")] = None,
    noise_filter: Annotated[str | None, Option(help="Filter the noise before it is measured.")] = None,
    level: Annotated[float | None, Option(help="Bring the speech to this level in dBov, such as -26.")] = None,
    side: Annotated[int | None, Option(help="The speech's channel, counted from 0.")] = None,
    noise_side: Annotated[int | None, Option(help="The noise's channel, counted from 0.")] = None,
    raw_rate: Annotated[int | None, Option(min=1000, max=384000, help="Rate of headerless 16-bit .raw files.")] = None,
    lists: Annotated[bool, Option("--list", help="IN and OUT list files, one path to a line.")] = False,
    offsets: Annotated[Path | None, Option(help="A file with one noise offset for each input.")] = None,
    log: Annotated[Path | None, Option(help="Also write what was mixed to this CSV or TSV file.")] = None,
) -> None:
    """Add noise to speech at a measured signal-to-noise ratio, as FaNT does."""
    import polars as pl
    from rich.console import Console
    from rich.progress import track

    from ... import features
    from ..formats.sheets import write_sheet

    if (noise is None) != (snr is None) or not (noise or output_filter or level is not None):
        raise InputError("give --noise FILE with --snr DB, or neither and only --filter or --level.")
    if offset is not None and offsets:
        raise InputError("--offset and --offsets contradict each other. Give one of them.")
    sources, outputs = ([Path(line) for line in _lines(path)] if lists else [path] for path in (source, output))
    starts = _read_offsets(offsets) if offsets else [offset] * len(sources)
    for path, count in ((output, len(outputs)), (offsets, len(starts))):
        if count != len(sources):
            raise InputError(f"{path} has {count} lines for {len(sources)} inputs. Give one line for each input.")
    _check_paths([*sources, *filter(None, (source, noise, offsets, output if lists else None))], outputs, log)

    @functools.cache
    def noise_at(rate: int) -> np.ndarray | None:
        return features.resample(*_read(noise, noise_side, raw_rate), rate) if noise else None

    rows = []
    console = Console(stderr=True)
    jobs = list(zip(sources, outputs, starts, strict=True))
    for path, result, start in track(jobs, "mixing", console=console, disable=not (lists and console.is_terminal)):
        speech, rate = _read(path, side, raw_rate)
        noise_samples = noise_at(rate)
        try:
            mixture = features.add_noise(
                speech,
                noise_samples,
                rate,
                snr_db=snr or 0.0,
                snr_range_db=snr_range,
                weighting=weighting,
                meter=meter,
                output_filter=output_filter,
                noise_filter=noise_filter,
                level_db=level,
                offset=start,
                # By content, so that files get different noise, and the same in any order or folder.
                seed=seed << 32 | zlib.crc32(speech.data),
            )
        except InputError as error:
            raise InputError(f"{path}{f' with {noise}' if noise else ''}: {error}") from error
        _write(result, mixture.samples, rate)
        figures = {name: round(getattr(mixture, name), 6 if name == "gain" else 2) for name in LOGGED}
        rows.append({"input": str(path), "output": str(result), "noise": str(noise or ""), **figures})
        print(f"{path} -> {result}:", *(f"{name}={value}" for name, value in figures.items()))
    if log:
        write_sheet(log, pl.DataFrame(rows))


def _lines(path: Path) -> list[str]:
    from ..formats.lists import read_list

    return [fields[0] for _, fields in read_list(path, 1, 1, rest_of_line=True).rows]


def _read_offsets(path: Path) -> list[int]:
    lines = _lines(path)
    try:
        return [int(line) for line in lines]
    except ValueError as error:
        raise InputError(f"{path}: {error}. Give one whole number of samples on each line.") from error


def _check_paths(inputs: list[Path], outputs: list[Path], log: Path | None) -> None:
    """Refuse, before anything is written, a missing input and an output that would replace another file of this run."""

    from ..formats.outputs import refuse_overwrite

    def identity(path: Path) -> object:
        path = path.resolve()
        if path.exists() and (status := path.stat()).st_ino:  # Some network drives give every file the inode 0.
            return status.st_dev, status.st_ino
        return str(path).casefold() if sys.platform in ("win32", "darwin") else path

    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: no such file. Check the path; those in lists start from the current folder.")
    taken = dict.fromkeys(map(identity, inputs), "an input")
    for path in [*outputs, log] if log else outputs:
        if (key := identity(path)) in taken:
            raise InputError(f"the output {path} is also {taken[key]}, which would be lost. Choose another path.")
        taken[key] = "another output"
    for path in outputs:
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"{path}: cannot write this format. End the name in one of {', '.join(FORMATS)}.")
        refuse_overwrite(path, [], None if path.suffix.lower() == ".raw" else "audio")
    if log:
        refuse_overwrite(log, [], "noise log")


def _read(path: Path, side: int | None, raw_rate: int | None) -> tuple[np.ndarray, int]:
    """Samples at the file's own rate, and that rate."""
    import numpy as np

    from ...features import audio_info, read_audio

    if path.suffix.lower() != ".raw":
        piped = None if not path.is_fifo() else path.read_bytes()  # A pipe gives its bytes only once.
        rate = audio_info(path if piped is None else io.BytesIO(piped)).sample_rate
        return read_audio(path if piped is None else io.BytesIO(piped), sample_rate=rate, side=side), rate
    if raw_rate is None:
        raise InputError(f"{path}: a headerless file does not state its sample rate. Give --raw-rate.")
    return np.frombuffer(content := path.read_bytes(), "<i2", len(content) // 2) / np.float32(32768), raw_rate


def _write(path: Path, samples: np.ndarray, rate: int) -> None:
    import soundfile

    # Encoded in memory, so that a full disk or a bad path is Python's OSError and not libsndfile's bare code.
    encoded = io.BytesIO()
    integers = (samples * 32768).round().clip(-32768, 32767).astype("int16")
    soundfile.write(encoded, integers, rate, "PCM_16", format=FORMATS[path.suffix.lower()])
    with replacing(path) as partial:
        partial.write_bytes(encoded.getbuffer())
