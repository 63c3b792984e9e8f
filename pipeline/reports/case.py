"""The report of one case, and of a calibration's validation, after Morrison et al. (2021). It states no decision."""

import hashlib
import math
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...evaluation import ScoredTrials, cllr, eer, min_cllr, plots
from ..model.calibration import Calibration
from ..model.case import Finding
from ..model.verifier import Verifier
from .page import Report
from .tables import Table

HYPOTHESES = {
    "Same speaker": "The questioned recording holds the voice of the known speaker.",
    "Different speakers": "It holds the voice of someone else from the reference population.",
}
NOT_ADAPTED = (
    "This model was not calibrated on recordings in the conditions of this case, so the validation below does not show "
    "how it does on them. For casework, first run `ivkit adapt` on speakers who were recorded like these."
)


def require_validation(verifier: Verifier) -> Calibration:
    """The model's calibration, if it is one that a report can rest on."""
    if not isinstance(verifier.calibration, Calibration):
        raise InputError("This model holds no validation, which a report needs. Make one that does with `ivkit adapt`.")
    return verifier.calibration


def write_case_report(path: str | Path, verifier: Verifier, finding: Finding, model: str | Path | None = None) -> None:
    """Write the page of a `Verifier.compare`. `model` is the verifier's file, whose digest the page then gives."""
    calibration, log10 = require_validation(verifier), finding.score / math.log(10)
    report = Report("Voice comparison", [*finding.cautions, *[NOT_ADAPTED] * (not calibration.adapted)])
    result = {"Likelihood ratio": "None can be given."}
    if finding.support:
        likelier = "the same speaker than if they are different speakers"
        likelier = likelier if log10 >= 0 else "different speakers than if they are the same speaker"
        result = {
            "log10 of the likelihood ratio": f"{log10:+.2f}",
            "Meaning": f"The recordings are about {float(f'{10 ** abs(log10):.2g}'):g} times as probable if they are "
            f"of {likelier}. That is the strength of the evidence, not the probability of either hypothesis.",
        }
    report.add_facts("Result", result)
    report.add_facts("Hypotheses", HYPOTHESES | {"Reference population": calibration.basis})

    sides = calibration.reference.describe(finding.embedded.measures)
    roles = ["Known"] * (len(finding.recordings) - 1) + ["Questioned"]
    rows = [
        [role, each.name, "" if each.side is None else str(each.side), float(seconds), float(distance)]
        for role, each, seconds, distance in zip(roles, finding.recordings, sides.seconds, sides.unseen, strict=True)
    ]
    source = (
        "The distance from the reference speech is in standard deviations. Up to 2 is usual, and the calibration "
        f"reaches {calibration.reach[0]:.1f}."
    )
    report.add_table(
        Table("recordings", "Recordings", ["Role", "File", "Channel", "Speech (s)", "Distance"], rows, source)
    )
    _add_validation(report, calibration, log10 if finding.support else None)
    digests = {each.name: each.sha256 for each in finding.recordings} | ({str(model): _sha256(model)} if model else {})
    report.add_facts("SHA-256 of the files", digests)
    _add_provenance(report, verifier, {})
    report.write(path)


def write_validation_report(path: str | Path, verifier: Verifier, inputs: Mapping[str, object]) -> None:
    """Write the page of an adapted model. `inputs` are what it was made from."""
    calibration, report = require_validation(verifier), Report("Validation of an adapted model", verifier.cautions)
    report.add_facts("Hypotheses", HYPOTHESES | {"Reference population": calibration.basis})
    _add_validation(report, calibration, None)
    _add_provenance(report, verifier, inputs)
    report.write(path)


def validation_facts(calibration: Calibration) -> dict[str, str]:
    """The figures of a calibration's cross-validation."""
    llrs, labels = calibration.validation, calibration.labels
    low, high = (bound / math.log(10) for bound in calibration.bounds)
    return {
        "Trials": f"{labels.sum():,} of the same speaker and {(~labels).sum():,} of different speakers",
        "Cllr": f"{cllr(llrs, labels):.2f} (0 is perfect, 1 says nothing; at best {min_cllr(llrs, labels):.2f} here)",
        "Equal error rate": f"{100 * eer(llrs, labels):.1f} %",
        "Different speakers with a ratio over 10": f"{100 * np.mean(llrs[~labels] > math.log(10)):.1f} %",
        "Bounds of log10 LR": f"{low:+.2f} to {high:+.2f}",
    }


def _add_validation(report: Report, calibration: Calibration, log10: float | None) -> None:
    method = "No speaker of a trial helped to train, adapt or calibrate the system that judged it."
    report.add_facts("Validation", validation_facts(calibration) | {"Method": method})
    speakers = np.zeros(len(calibration.labels), int)
    figure = plots.plot_tippett(ScoredTrials(calibration.validation, calibration.labels, speakers, speakers))
    caption = "Tippett plot of the validation trials. Targets are same-speaker trials."
    if log10 is not None:
        axes = figure.axes[0]
        axes.axvline(log10, color="black", linestyle="--")
        axes.set_xlim(min(axes.get_xlim()[0], log10 - 0.1), max(axes.get_xlim()[1], log10 + 0.1))
        caption += " The dashed line is this case."
    report.add_figure(figure, caption)


def _add_provenance(report: Report, verifier: Verifier, inputs: Mapping[str, object]) -> None:
    versions = {name: version(name) for name in ("ivkit", "numpy", "scipy", "soundfile", "av")}
    made = {"Written": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"), "Python": platform.python_version()}
    report.add_facts("Versions", made | versions)
    settings: dict[str, object] = {"Fingerprint": verifier.fingerprint}
    for number, embedder in enumerate(verifier.embedders, 1):
        front_end = embedder.state().get("front_end", "")
        settings[f"Embedder {number}"] = f"{embedder.kind} at {embedder.sample_rate} Hz {front_end}"
    state = verifier.scorer.state()
    settings["Scorer"] = " ".join(map(str, [verifier.scorer.kind, state.get("rule", ""), state.get("parameters", "")]))
    report.add_facts("Settings", {**inputs, **settings})


def _sha256(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
