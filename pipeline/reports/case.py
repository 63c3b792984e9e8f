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
from ..model.calibration import GuardedCalibration
from ..model.finding import Finding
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
NEAR_BOUND = 0.9
NO_RATIO = "None can be given. The notes above say why."
METHOD = {
    True: "Cross-validation on the reference speakers: each trial was scored and calibrated without its speakers. "
    "Few speakers are dealt into folds up to six times, and a trial counts each time. "
    "It holds only if they are not among the model's training speakers, and are not the people of the case.",
    False: "Cross-validation on the training speakers as they were recorded: each trial was scored and calibrated "
    "without its speakers. Few speakers are dealt into folds up to three times, and a trial counts each time.",
}
"""By whether the model is adapted."""


def require_validation(verifier: Verifier) -> GuardedCalibration:
    """The model's calibration, if it is one that a report can rest on."""
    if verifier.guarded is None:
        raise InputError("This model holds no validation, which a report needs. Make one that does with `ivkit adapt`.")
    return verifier.guarded


def write_case_report(path: str | Path, verifier: Verifier, finding: Finding, model: str | Path | None = None) -> None:
    """Write the page of a `Verifier.compare`. `model` is the verifier's file, whose digest the page then gives."""
    calibration, log10 = require_validation(verifier), finding.score / math.log(10)
    given = bool(finding.support)
    report = Report(
        "Voice comparison", [*finding.cautions] if calibration.adapted else [*finding.cautions, NOT_ADAPTED]
    )
    report.add_facts("Result", _result(finding.score, calibration) if given else {"Likelihood ratio": NO_RATIO})
    report.add_facts("Hypotheses", HYPOTHESES | {"Reference population": calibration.basis})

    sides = calibration.reference.describe(finding.embedded.measures)
    roles = ["Known"] * (len(finding.recordings) - 1) + ["Questioned"]
    rows = [
        [role, each.name, "all" if each.side is None else str(each.side), float(seconds), float(distance)]
        for role, each, seconds, distance in zip(roles, finding.recordings, sides.seconds, sides.unseen, strict=True)
    ]
    source = (
        "The distance says how unlike the reference recordings each one is in channel, noise and sounds, in standard "
        f"deviations. Up to 2 is usual. Beyond {calibration.reach[0]:.1f} the ratio is weakened, and beyond "
        f"{calibration.limit:.1f} none is given."
    )
    report.add_table(
        Table("recordings", "Recordings", ["Role", "File", "Channel", "Speech (s)", "Distance"], rows, source)
    )
    _add_validation(report, calibration, log10 if given else None)
    files = zip(
        [*roles, *["Repeat, not used"] * len(finding.repeats)], [*finding.recordings, *finding.repeats], strict=True
    )
    digests = [[role, each.name, each.sha256] for role, each in files]
    digests += [["Model", str(model), _sha256(model)]] if model else []
    report.add_table(Table("files", "Files", ["Role", "File", "SHA-256"], digests))
    _add_provenance(report, verifier, {})
    report.write(path)


def write_validation_report(path: str | Path, verifier: Verifier, inputs: Mapping[str, object]) -> None:
    """Write the page of an adapted model. `inputs` are what it was made from, and a file gets its digest."""
    calibration, report = require_validation(verifier), Report("Validation of an adapted model", verifier.cautions)
    report.add_facts("Hypotheses", HYPOTHESES | {"Reference population": calibration.basis})
    _add_validation(report, calibration, None)
    _add_provenance(report, verifier, inputs)
    report.write(path)


def validation_facts(calibration: GuardedCalibration) -> dict[str, str]:
    """The figures of a calibration's cross-validation."""
    llrs, labels = calibration.validation, calibration.labels
    low, high = (bound / math.log(10) for bound in calibration.bounds)
    return {
        "Trials": f"{labels.sum():,} of the same speaker and {(~labels).sum():,} of different speakers",
        "Cllr": f"{cllr(llrs, labels):.2f} (0 is perfect, 1 says nothing; at best {min_cllr(llrs, labels):.2f} here)",
        "Equal error rate": f"{100 * eer(llrs, labels):.1f} %",
        "Different speakers with a ratio over 10": f"{100 * np.mean(llrs[~labels] > math.log(10)):.1f} %",
        "Same speaker with a ratio under 1/10": f"{100 * np.mean(llrs[labels] < -math.log(10)):.1f} %",
        "Bounds of log10 LR": f"{low:+.2f} to {high:+.2f}",
    }


def _result(llr: float, calibration: GuardedCalibration) -> dict[str, str]:
    ratio, (likelier, other) = f"{float(f'{math.exp(abs(llr)):.2g}'):,g}", ("the same speaker", "different speakers")
    likelier, other = (likelier, other) if llr >= 0 else (other, likelier)
    meaning = f"about {ratio} times as probable if they are of {likelier} as if they are of {other}"
    low, high = calibration.bounds
    result = {
        "Likelihood ratio": ratio if llr >= 0 or ratio == "1" else f"1/{ratio}",
        "Its log10": f"{llr / math.log(10):+.2f}",
        "Meaning": f"The measured properties of the recordings are "
        f"{'about equally probable under both hypotheses' if ratio == '1' else meaning}. "
        "That is the strength of the evidence, not the probability of either hypothesis.",
    }
    if not NEAR_BOUND * low < llr < NEAR_BOUND * high:
        result["Limit"] = "This is near the strongest ratio that the validation supports, and was held back for that."
    return result


def _add_validation(report: Report, calibration: GuardedCalibration, log10: float | None) -> None:
    report.add_facts("Validation", validation_facts(calibration) | {"Method": METHOD[calibration.adapted]})
    speakers = np.zeros(len(calibration.labels), int)
    figure = plots.plot_tippett(ScoredTrials(calibration.validation, calibration.labels, speakers, speakers))
    axes = figure.axes[0]
    lines, names = axes.lines[:2], ["Same speaker", "Different speakers"]
    if log10 is not None:
        lines, names = [*lines, axes.axvline(log10, color="black", linestyle="--")], [*names, "This case"]
        axes.set_xlim(min(axes.get_xlim()[0], log10 - 0.1), max(axes.get_xlim()[1], log10 + 0.1))
    for legend in [*figure.legends, *filter(None, [axes.get_legend()])]:
        legend.remove()
    figure.legend(lines, names, loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    report.add_figure(
        figure,
        "Tippett plot of the validation. Same-speaker trials left of 0, and different-speaker trials right of it, gave "
        "misleading evidence.",
    )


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
    files = {name: path for name, path in inputs.items() if isinstance(path, Path) and path.is_file()}
    digests = {name: f"{path} (SHA-256 {_sha256(path)})" for name, path in files.items()}
    report.add_facts("Settings", {**inputs, **digests, **settings})


def _sha256(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
