"""Derived copies of utterances. A copy is a seeded description, and its audio is made on demand."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from ... import features
from ...errors import InputError
from ...features import CodecName, FilterName, Meter
from ...features.degrade.codecs import bit_rate
from .locations import is_frames
from .step import Step, dump_step, is_built_in
from .table import concat, item_seed, role_list

Seconds = Annotated[float, Field(gt=0, le=10)]
Hertz = Annotated[float, Field(ge=0)]
Order = Annotated[int, Field(ge=1, le=32)]
Depth = Annotated[float, Field(ge=0, le=60)]

SYNTHETIC_NOISES, SYNTHETIC_SECONDS, SYNTHETIC_VOICES = 6, 30, 8


class AddNoise(Step):
    """One of `files`, from a random offset, at `snr_db` plus a random share of `snr_range_db`."""

    step: Literal["noise"] = "noise"
    files: list[str] = Field(min_length=1)
    snr_db: float
    snr_range_db: float = Field(default=0.0, ge=0)
    weighting: FilterName = "g712"
    meter: Meter = "p56"
    noise_filter: FilterName | None = None
    output_filter: FilterName | None = None

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        path = Path(self.files[self.seed % len(self.files)])
        status = path.stat()
        noise = _read_noise(path, status.st_size, status.st_mtime_ns, sample_rate)
        return features.add_noise(samples, noise, sample_rate, **self.model_dump(exclude={"step", "files"})).samples


class SyntheticNoise(Step):
    """Synthesised ventilation, steady tones or a crowd of synthetic voices, at `snr_db`. It needs no files.

    Rows of one session hear the same machine or crowd, each at another moment.
    """

    step: Literal["synthetic noise"] = "synthetic noise"
    kind: Literal["babble", "hvac", "tones"]
    snr_db: float
    per: Literal["session", "utterance"] = "session"

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        if self.kind == "tones":
            noise = features.synthesize_tones(len(samples) + sample_rate, sample_rate, self.seed)
        else:
            noise = _synthetic_noise(self.kind, self.seed % SYNTHETIC_NOISES, sample_rate)
        moment = item_seed(self.seed, samples[:: sample_rate // 4].round(2).tobytes())
        return features.add_noise(samples, noise, sample_rate, snr_db=self.snr_db, seed=moment).samples


class Filter(Step):
    """A standard frequency response, such as the telephone band "g712"."""

    step: Literal["filter"] = "filter"
    name: FilterName

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.apply_filter(samples, sample_rate, self.name)


class Channel(Step):
    """A simulated microphone: a smooth random frequency response with a standard deviation of `spread_db`."""

    step: Literal["channel"] = "channel"
    spread_db: float = Field(default=5.0, ge=0, le=40)
    per: Literal["session", "utterance"] = "session"

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.random_channel(samples, sample_rate, self.seed, self.spread_db)


class Reverb(Step):
    """A simulated room, with a reverberation time drawn from the range `rt60_s`."""

    step: Literal["reverb"] = "reverb"
    rt60_s: tuple[Seconds, Seconds] = (0.2, 0.6)
    per: Literal["session", "utterance"] = "session"

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        rt60_s = np.random.default_rng(self.seed).uniform(min(self.rt60_s), max(self.rt60_s))
        return features.reverberate(samples, sample_rate, self.seed, float(rt60_s))


class BandLimit(Step):
    """A band-pass filter, whose two edges and steepness (6 * `order` dB per octave) are drawn from ranges."""

    step: Literal["band"] = "band"
    low_hz: tuple[Hertz, Hertz] = (50, 400)
    high_hz: tuple[Hertz, Hertz] = (2800, 3900)
    order: tuple[Order, Order] = (2, 12)
    per: Literal["session", "utterance"] = "session"

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if max(self.low_hz) >= min(self.high_hz):
            raise ValueError("every low_hz must be below every high_hz")
        return self

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        low_hz, high_hz = (rng.uniform(min(edges), max(edges)) for edges in (self.low_hz, self.high_hz))
        order = int(rng.integers(min(self.order), max(self.order) + 1))
        return features.limit_band(samples, sample_rate, low_hz, high_hz, order)


class Codec(Step):
    """A trip through the lossy codec `name`, or through one drawn from a list, at `kbps` if the codec has a choice."""

    step: Literal["codec"] = "codec"
    name: CodecName | Annotated[list[CodecName], Field(min_length=1)]
    kbps: float | None = Field(default=None, gt=0)
    per: Literal["session", "utterance"] = "session"

    @property
    def names(self) -> list[CodecName]:
        return [self.name] if isinstance(self.name, str) else self.name

    @model_validator(mode="after")
    def _check_bit_rate(self) -> Self:
        """Now, since a run skips the copies that it cannot make."""
        for name in self.names:
            bit_rate(name, self.kbps)
        return self

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.apply_codec(samples, sample_rate, self.names[self.seed % len(self.names)], self.kbps)


class Clipping(Step):
    """An overloaded recording: the samples are cut off below their peak, at a depth drawn from the range `depth_db`."""

    step: Literal["clipping"] = "clipping"
    depth_db: tuple[Depth, Depth] = (3, 15)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        depth_db = np.random.default_rng(self.seed).uniform(min(self.depth_db), max(self.depth_db))
        return features.clip_peaks(samples, depth_db)


class Overdrive(Step):
    """A saturating amplifier, as in a radio or a megaphone. At a `drive_db` of 10, most of each vowel is flattened."""

    step: Literal["overdrive"] = "overdrive"
    drive_db: float = Field(ge=-20, le=40)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.overdrive(samples, self.drive_db)


class Hoarse(Step):
    """A poor vocoder, which keeps the spectrum of each `frame_ms` but scrambles its phases."""

    step: Literal["hoarse"] = "hoarse"
    frame_ms: float = Field(ge=2, le=200)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.smear_phase(samples, sample_rate, self.seed, self.frame_ms)


class Echo(Step):
    """One reflection, after a delay drawn evenly on a logarithmic scale from the range `delay_ms`."""

    step: Literal["echo"] = "echo"
    delay_ms: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0, le=1000)]] = (0.5, 80)
    per: Literal["session", "utterance"] = "session"

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        delay_ms = float(np.exp(rng.uniform(*sorted(np.log(self.delay_ms)))))
        return features.add_echo(samples, sample_rate, delay_ms, rng.uniform(0.4, 0.95) * rng.choice([-1, 1]))


class Dynamics(Step):
    """An automatic gain control (`ratio` below 1) or a noise gate (above 1): it scales differences of loudness."""

    step: Literal["dynamics"] = "dynamics"
    ratio: float = Field(ge=0, le=4)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.change_dynamics(samples, sample_rate, self.ratio)


class Aliasing(Step):
    """A careless conversion to a lower `sample_rate` and back, with no filter."""

    step: Literal["aliasing"] = "aliasing"
    sample_rate: int = Field(ge=1000)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.hold_samples(samples, sample_rate, self.sample_rate)


class Vocabulary(Step):
    """A simulated narrow choice of words: the `share` of the audio that has sounds of a randomly drawn kind."""

    step: Literal["vocabulary"] = "vocabulary"
    share: float = Field(default=0.4, gt=0, le=1)
    per: Literal["session", "utterance"] = "session"

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.select_sounds(samples, sample_rate, self.seed, self.share)

    def duration(self, seconds: float) -> float:
        return seconds * self.share


class Speed(Step):
    """Playback at `factor` times the speed, which moves pitch and formants too."""

    step: Literal["speed"] = "speed"
    factor: float = Field(ge=0.5, le=2)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return features.change_speed(samples, self.factor)

    def duration(self, seconds: float) -> float:
        return seconds / self.factor


class Crop(Step):
    """A random stretch of `seconds`. Shorter audio stays whole."""

    step: Literal["crop"] = "crop"
    seconds: float = Field(gt=0, le=1e6)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        length = round(self.seconds * sample_rate)
        start = np.random.default_rng(self.seed).integers(max(0, len(samples) - length) + 1)
        return samples[start : start + length]

    def duration(self, seconds: float) -> float:
        return min(seconds, self.seconds)


class Conversation(Step):
    """A simulated call or interview with the talker in one of `files`, whose turns make it a third longer.

    The row's `reference` channel is then the other talker's. Rows that differ only in `microphone` share their room.
    """

    step: Literal["conversation"] = "conversation"
    files: list[str] = Field(min_length=1)
    kind: Literal["call", "interview"]
    microphone: int = Field(default=1, ge=1)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        return self.channels(samples, sample_rate)[0]

    def channels(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        """The speaker's channel and the other talker's, (2, samples)."""
        path = Path(self.files[self.seed % len(self.files)])
        status = path.stat()
        other = _read_noise(path, status.st_size, status.st_mtime_ns, sample_rate)
        tracks = (np.asarray(track, np.float32).tobytes() for track in (samples, other))
        return _scene(*tracks, sample_rate, self.seed, self.microphone if self.kind == "interview" else None)

    def duration(self, seconds: float) -> float:
        return seconds / (1 - features.OTHER_SHARE)


def derive(table: pl.DataFrame, tag: str, *steps: Step, seed: int = 0, **columns: Any) -> pl.DataFrame:
    """Copies of the rows, named `id-tag`, with `steps` after any that they already have.

    Random choices depend on `seed`, `tag` and the utterance (or its session) alone. `columns` are values or polars
    expressions over the original rows. Copies given to a new `speaker` get new sessions too.
    """
    if steps and (frames := next(filter(is_frames, table["path"]), None)):
        raise InputError(f"'{tag}' copies need audio, but {frames} holds frame features. Give this recipe audio.")
    templates = [dump_step(step) for step in steps]
    for template in templates:
        if "files" in template:
            template["files"] = [str(Path(file).absolute()) for file in template["files"]]

    def transform(name: str, session: str, earlier: str | None) -> str | None:
        chain = json.loads(earlier) if earlier else []
        for index, (given, template) in enumerate(zip(steps, templates, strict=True)):
            step, shared = dict(template), getattr(given, "per", None) == "session"
            if step["step"] not in ("filter", "speed"):  # Without a seed, equal audio shares its cached features.
                step["seed"] = item_seed(seed, tag, index, session if shared else name)
            if "files" in step and is_built_in(
                type(given)
            ):  # Only the recording that is used may decide what is cached.
                step["files"] = [step["files"][step["seed"] % len(step["files"])]]
            chain.append(step)
        return json.dumps(chain) if chain else None

    changes: dict[str, Any] = {
        "id": pl.col("id") + f"-{tag}",
        "source": pl.coalesce("source", "id"),
        "transform": pl.Series(
            [transform(*row) for row in table["id", "session", "transform"].rows()], dtype=pl.String
        ),
    }
    if "speaker" in columns:
        changes["session"] = pl.col("session") + f"-{tag}"
    for name, value in columns.items():
        if isinstance(value, pl.Expr | pl.Series):
            changes[name] = value
        else:
            changes[name] = role_list(*value) if name == "roles" else pl.lit(value, table.schema.get(name))
    return concat(table.with_columns(**changes))


@lru_cache(maxsize=64)
def _read_noise(path: Path, size: int, modified: int, sample_rate: int) -> np.ndarray:
    """`size` and `modified` only key the cache."""
    return features.read_audio(path, sample_rate=sample_rate, side=0)


@lru_cache(maxsize=2 * SYNTHETIC_NOISES)
def _synthetic_noise(kind: str, number: int, sample_rate: int) -> np.ndarray:
    length = SYNTHETIC_SECONDS * sample_rate
    if kind == "hvac":
        return features.synthesize_hvac(length, sample_rate, number)
    voices = (
        features.synthesize_utterance(voice, 0, 0, seconds=5 + voice / 3, sample_rate=sample_rate, seed=1000 + number)
        for voice in range(SYNTHETIC_VOICES)
    )
    return features.mix_babble(list(voices), length, number)


@lru_cache(maxsize=16)
def _scene(speech: bytes, other: bytes, sample_rate: int, seed: int, microphone: int | None) -> np.ndarray:
    """Kept, since each noisy copy of a scene asks for it twice."""
    first, second = (np.frombuffer(track, np.float32) for track in (speech, other))
    if microphone is None:
        return features.simulate_call(first, second, sample_rate, seed)
    return features.simulate_interview(first, second, sample_rate, seed, microphone)
