"""The commands that use a trained model, from the command line and from Python, on small and large inputs."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from chain import core
from timing import IVKIT, best_seconds, command, show

from ivkit.pipeline import Gallery, Verifier, adapt, write_case_report


def cases(data: Path, work: Path) -> None:
    """With the `tuned` model that the section `small` left. Python's times are those of a model already loaded."""
    folder, path, files = work / "cases", work / "tuned-run/model.npz", sorted((core(data, work) / "wav").iterdir())
    shutil.rmtree(folder, ignore_errors=True)
    for speaker in sorted((data / "an4").glob("*/"))[:20]:
        (folder / "few" / speaker.name).mkdir(parents=True)
        for file in sorted(speaker.iterdir())[:2]:
            shutil.copy(file, folder / "few" / speaker.name)
    hour = np.concatenate([soundfile.read(file, dtype="float32")[0] for file in files[:700]])[: 3600 * 8000]
    soundfile.write(long := folder / "hour.wav", hour, 8000)
    model, gallery, page, (first, second) = Verifier.load(path), folder / "people.db", folder / "case.html", files[-2:]
    many, pair = files[::10], ("--enroll", first, "--test", second)

    def enroll() -> None:
        gallery.unlink(missing_ok=True)
        Gallery(gallery).enroll(model, "one", [first])

    jobs: dict[str, tuple[tuple[object, ...], Callable[[], object]]] = {
        "verify": (("verify", path, *pair), lambda: model.verify([first], second)),
        "verify, an hour's recording": (
            ("verify", path, "--enroll", first, "--test", long),
            lambda: model.verify([first], long),
        ),
        "verify --report": (
            ("verify", path, *pair, "--report", page),
            lambda: write_case_report(page, model, model.compare([first], second)),
        ),
        f"extract, {len(many)} files": (("extract", path, *many, "-o", folder / "v.npz"), lambda: model.extract(many)),
        "adapt, 20 speakers and 40 files": (
            ("adapt", path, folder / "few", "-o", folder / "adapted.npz"),
            lambda: adapt(model, folder / "few"),
        ),
        "adapt, all of AN4": (
            ("adapt", path, data / "an4", "-o", folder / "adapted.npz"),
            lambda: adapt(model, data / "an4"),
        ),
        "enroll, one file": (("enroll", path, gallery, first, "--speaker", "one"), enroll),
        "identify, one file": (("identify", path, gallery, second), lambda: Gallery(gallery).identify(model, [second])),
    }
    for name, (words, function) in jobs.items():
        cost = command(IVKIT, *words)
        repeats = 3 if cost.seconds < 3 else 1
        cost = min([cost, *(command(IVKIT, *words) for _ in range(repeats - 1))])
        show(name, f"{cost}; from Python {best_seconds(function, repeats):.2f} s")
