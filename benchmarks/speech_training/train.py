"""Train the network of `keep_speech`, and write its weights to features/sound_classes.npz.

usage: python benchmarks/speech_training/train.py DATA CORE DEBIAN WORK

DATA holds noise/. CORE is the folder that benchmarks/core_protocol.py wrote. DEBIAN holds the Debian packages named
below, each unpacked with `dpkg -x` into a folder of its name. WORK keeps what is slow to make. It needs PyTorch and
tinysoundfont.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
import soundfile
import torch
from scenes import UNSURE, Sources, scene
from sounds import RATE, band_pieces
from torch import nn

from ivkit.errors import InputError
from ivkit.features import resample
from ivkit.features.framing import Frames
from ivkit.features.sound_classes import DILATIONS, FRAME_MS, SHIFT_MS, STRIDE, WEIGHTS, cues

PROMPTS = ("asterisk-core-sounds-en-wav", "asterisk-core-sounds-fr-wav")
NOT_SPOKEN = ("beep", "tone", "silence", "monkeys")
MUSIC = (
    "singularity-music/**",
    "hyperrogue-music/**/music",
    "flare-game/**/music",
    "supertuxkart-data/**/music",
    "lomiri-sounds/**/ringtones",
)
EFFECTS = (
    "minetest-data/**",
    "lomiri-sounds/**/notifications",
    *(f"flare-game/**/soundfx/{kind}" for kind in ("environment", "inventory", "steps")),
)
# Pieces for which Debian's copyright file states no Creative Commons licence.
LEFT_OUT = re.compile("klabauter|Penguin_Party|cocoa_river|snowmountain|theGreatFair|farm_f|_fast")
SOUNDFONT = "musescore-general-soundfont-small"
NOISES = ("hvac/steady_[1-4]", "environment/boat", "environment/rain", "environment/train")
CROWDS = "babble/babble_[1-9]"

SHARDS, SHARD_SCENES = 14, 2000
WIDTH, UPDATES, BATCH, BATCH_STEPS, LEARNING_RATE = 64, 20000, 16, 256, 4e-3
APART = -2  # The label of the steps between two scenes.


class Network(nn.Module):
    """`sound_classes.classify`, for scenes laid end to end."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(inputs, WIDTH), nn.Linear(WIDTH, 3 * STRIDE)
        self.layers = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in DILATIONS)

    def forward(self, steps: torch.Tensor, inside: torch.Tensor) -> torch.Tensor:
        hidden = self.first(steps) * inside
        for dilation, layer in zip(DILATIONS, self.layers, strict=True):
            taps = torch.cat([hidden.roll(dilation, 0), hidden, hidden.roll(-dilation, 0)], dim=1)
            hidden = torch.addcmul(hidden, layer(taps).relu(), inside)
        return self.last(hidden).reshape(-1, 3)

    def arrays(self, mean: np.ndarray, scale: np.ndarray) -> dict[str, np.ndarray]:
        """The weights as `classify` reads them, with the scaling of the cues folded in."""
        state = {name: value.numpy() for name, value in self.state_dict().items()}
        first, layers = state["first.weight"].T / scale[:, None], range(len(DILATIONS))
        return {
            "first": first,
            "first_bias": state["first.bias"] - mean @ first,
            "kernels": np.array([np.hstack(np.split(state[f"layers.{n}.weight"].T, 3)) for n in layers], np.float16),
            "biases": np.array([state[f"layers.{n}.bias"] for n in layers]),
            "last": state["last.weight"].T,
            "last_bias": state["last.bias"],
        }


def recordings(root: Path, patterns: list[str], seconds: int = 240) -> Iterator[np.ndarray]:
    """The start of each matching file, at unit power, in parts of up to 30 s."""
    for path in sorted(path for pattern in patterns for path in root.glob(pattern) if not LEFT_OUT.search(path.stem)):
        samples, rate = soundfile.read(path, seconds * soundfile.info(path).samplerate, dtype="float32", always_2d=True)
        samples = resample(samples[:, 0], rate, RATE)
        yield from np.array_split(samples / samples.std(), 1 + len(samples) // (30 * RATE))


def gather(data: Path, core: Path, debian: Path) -> Sources:
    prompts = [path for package in PROMPTS for path in sorted((debian / package).rglob("*.wav"))]
    return Sources(
        read_speech=[Path(line.split(maxsplit=1)[1]) for line in (core / "train/wav.scp").read_text().splitlines()],
        prompts=[path for path in prompts if not any(word in str(path.relative_to(debian)) for word in NOT_SPOKEN)],
        music=list(recordings(debian, [f"{folder}/*.ogg" for folder in MUSIC])),
        band=band_pieces(np.random.default_rng(0), next((debian / SOUNDFONT).rglob("*Lite.sf3")), 700),
        effects=list(recordings(debian, [f"{folder}/*.ogg" for folder in EFFECTS])),
        noises=list(recordings(data / "noise", [f"{name}.flac" for name in NOISES])),
        crowds=list(recordings(data / "noise", [f"{CROWDS}.flac"])),
    )


def shard(sources: Sources, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Cues (steps, STRIDE * cues) and labels (steps, STRIDE) of scenes laid end to end."""
    rng, values, labels = np.random.default_rng(seed), [], []
    while len(values) < SHARD_SCENES:
        samples, classes = scene(rng, sources)
        try:
            frames = Frames(samples, RATE, FRAME_MS, SHIFT_MS)
        except InputError:
            continue
        first, middle, last = (
            classes[frames.start + np.flatnonzero(frames.live) * frames.shift + frames.length * eighths // 8]
            for eighths in (1, 4, 7)
        )
        gap = max(DILATIONS) * STRIDE + len(middle) % STRIDE
        values.append(np.pad(cues(frames), ((0, gap), (0, 0)), "edge").astype(np.float16))
        # The classes are in rising order of priority: a frame that other sound reaches into is spoilt.
        labels.append(np.pad(np.max([first, middle, last], axis=0), (0, gap), constant_values=APART).astype(np.int8))
    return np.concatenate(values).reshape(-1, STRIDE * values[0].shape[1]), np.concatenate(labels).reshape(-1, STRIDE)


def fit(values: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), Network(values.shape[1])
    mean, scale = values[::50].mean(axis=0, dtype=np.float32), values[::50].astype(np.float32).std(axis=0)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, UPDATES, pct_start=0.05)
    starts, losses = np.flatnonzero(np.diff((labels[:, 0] == APART).astype(np.int8)) < 0) + 1, []
    for update in range(1, UPDATES + 1):
        rows = (rng.choice(starts, BATCH)[:, None] + np.arange(BATCH_STEPS + max(DILATIONS))) % len(labels)
        truth = labels[rows].astype(np.int64)
        truth[:, BATCH_STEPS:] = APART
        truth = torch.from_numpy(truth.reshape(-1, STRIDE))
        steps = (torch.from_numpy(values[rows.ravel()]).float() - torch.from_numpy(mean)) / torch.from_numpy(scale)
        with torch.autocast("cpu", torch.bfloat16):
            odds = network(steps, (truth[:, :1] != APART).bfloat16())
        loss = nn.functional.cross_entropy(odds.float(), truth.ravel().clamp(min=UNSURE), ignore_index=UNSURE)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if update % 500 == 0:
            print(f"update {update}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    return network.arrays(mean, scale)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    data, core, debian, work = map(Path, sys.argv[1:])
    memory = joblib.Memory(work, verbose=0)
    sources = memory.cache(gather)(data, core, debian)
    shards = [memory.cache(shard, ignore=["sources"])(sources, seed) for seed in range(SHARDS)]
    np.savez(WEIGHTS, allow_pickle=False, **fit(*(np.concatenate(parts) for parts in zip(*shards, strict=True))))
