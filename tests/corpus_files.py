"""Small corpora on disk for the corpus tests. Readers open no audio, so most files are empty."""

import numpy as np
import soundfile


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def write_files(root, files):
    for name, text in files.items():
        (touch(root, name) / name).write_text(text, encoding="utf-8", newline="")
    return root


def empty_tree(root, sessions, utterances=3):
    """`sessions` has one count per speaker; 0 puts the files straight into the speaker's folder."""
    folders = [
        f"s{speaker:02}" + (f"/day{session}" if count else "")
        for speaker, count in enumerate(sessions)
        for session in range(count or 1)
    ]
    return touch(root, *(f"{folder}/{number}.wav" for folder in folders for number in range(utterances)))


def write_noise(path, seconds=1.0, channels=1, seed=0):
    """Returns the samples, which 16 bits hold exactly."""
    samples = np.random.default_rng(seed).integers(-3000, 3000, (round(8000 * seconds), channels)) / 32768
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, 8000, "PCM_16")
    return samples.squeeze().astype(np.float32)
