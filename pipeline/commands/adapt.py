"""`ivkit adapt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from ...errors import InputError
from .trained import Model, Side

if TYPE_CHECKING:
    from ..corpora import Step

Codec = Annotated[str | None, Option(metavar="NAME", help="mulaw, alaw, gsm, g726, opus, mp3 or aac.")]
Band = Annotated[str | None, Option(metavar="LOW-HIGH", help="A band in Hz, such as 300-3400.")]
Noise = Annotated[Path | None, Option(metavar="AUDIO", help="Noise to add, at this side's --...-snr.")]
Snr = Annotated[float | None, Option(metavar="DB", help="The signal-to-noise ratio.")]
Seconds = Annotated[float | None, Option(metavar="S", help="Cut each recording to this length.")]


def adapt(
    model: Model,
    reference: Annotated[Path, Argument(help="Some 20 speakers or more, with two recordings each: any corpus.")],
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL2", help="The model to write (.npz).")],
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write the validation as a page.")] = None,
    known_codec: Codec = None,
    known_band: Band = None,
    known_noise: Noise = None,
    known_snr: Snr = None,
    known_seconds: Seconds = None,
    questioned_codec: Codec = None,
    questioned_band: Band = None,
    questioned_noise: Noise = None,
    questioned_snr: Snr = None,
    questioned_seconds: Seconds = None,
    side: Side = None,
    missing: Annotated[Literal["error", "skip"], Option(help="Stop at unusable audio, or skip it.")] = "error",
    allow_commands: Annotated[bool, Option("--allow-commands", help="Run the shell commands in a wav.scp.")] = False,
    seed: Annotated[int, Option(min=0, help="Of the groups of speakers, the cuts and the noise.")] = 0,
) -> None:
    """Adapt and calibrate a model on speakers who were recorded like your case.

    The --known and --questioned options make the reference recordings like each side of the case.
    """
    from ..formats.outputs import refuse_overwrite
    from ..reports.case import require_validation, validation_facts, write_validation_report
    from ..training import adaptation

    known = _steps("known", known_seconds, known_noise, known_snr, known_band, known_codec)
    questioned = _steps(
        "questioned", questioned_seconds, questioned_noise, questioned_snr, questioned_band, questioned_codec
    )
    inputs = [model, reference, known_noise, questioned_noise]
    refuse_overwrite(output, inputs, "adapted model")
    if report:
        refuse_overwrite(report, inputs, "validation report")
        if report.resolve() == output.resolve():
            raise InputError(f"{output} cannot be both the model and the report. Choose another name for one.")
    options = {"side": side, "skip_missing": missing == "skip", "allow_commands": allow_commands, "seed": seed}
    adapted = adaptation.adapt(model, reference, known=known, questioned=questioned, **options)
    adapted.save(output)
    if report:
        files = {"Adapted model": output, "Original model": model, "Reference": reference}
        write_validation_report(report, adapted, files | {"Seed": seed})
    calibration = require_validation(adapted)
    print(f"Wrote {output}. {calibration.basis} With speakers left out in turn:")
    print(*(f"  {name}: {value}" for name, value in validation_facts(calibration).items()), sep="\n")
    for caution in adapted.cautions:
        print(f"caution: {caution}")


def _steps(
    side: str, seconds: float | None, noise: Path | None, snr_db: float | None, band: str | None, codec: str | None
) -> list[Step]:
    """What the options ask for, in the order in which it happens to a recording."""
    from ... import features
    from .. import corpora

    if (noise is None) != (snr_db is None):
        raise InputError(f"Give --{side}-noise FILE and --{side}-snr DB together.")
    if noise:
        features.audio_info(noise)
    low, _, high = (band or "").partition("-")
    wanted: dict[str, tuple[Any, type[Step], dict[str, Any]]] = {
        "seconds": (seconds, corpora.Crop, {"seconds": seconds}),
        "snr": (snr_db, corpora.AddNoise, {"files": [str(noise)], "snr_db": snr_db}),
        "band": (band, corpora.BandLimit, {"low_hz": (low, low), "high_hz": (high, high), "order": (6, 6)}),
        "codec": (codec, corpora.Codec, {"name": codec}),
    }
    steps = []
    for name, (value, kind, fields) in wanted.items():
        try:
            steps += [] if value is None else [kind(**fields)]
        except ValueError:
            raise InputError(f"--{side}-{name} cannot be {value!r}. See `ivkit adapt --help` for its values.") from None
    return steps
