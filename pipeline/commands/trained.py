"""`ivkit extract` and `verify`."""

import json
import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...errors import InputError

Model = Annotated[Path, typer.Argument(help="A run's model.npz, an .onnx network, hf://OWNER/NAME/FILE or pretrained.")]
Side = Annotated[int | None, typer.Option(min=0, metavar="N", help="The channel to use, from 0, where they differ.")]


def extract(
    model: Model,
    audio: Annotated[list[Path], typer.Argument(help="Audio files, or folders of them.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="VECTORS", help="An .npz, .ark, .scp or .csv.")],
    side: Side = None,
    missing: Annotated[Literal["error", "skip"], typer.Option(help="Stop at unusable audio, or skip it.")] = "error",
) -> None:
    """Write the i-vector of each recording. Its identifier is its path as given, or its path within a given folder."""
    from ..corpora import find_audio, utterance_id
    from ..formats.outputs import refuse_overwrite
    from ..formats.quoting import describe_faults
    from ..formats.vectors import Vectors, check_output, write_vectors
    from ..model.recording import Given
    from ..model.verifier import Verifier

    check_output(output)
    files: dict[str, Path] = {}
    for given in audio:
        found = find_audio(given) if given.is_dir() else [given]
        if not found:
            raise InputError(f"{given} holds no audio files.")
        for path in found:
            name = utterance_id(path.relative_to(given) if given.is_dir() and len(audio) == 1 else path)
            files[name] = path
    refuse_overwrite(output, [model, *files.values()])
    verifier = Verifier.load(model)
    verifier.require_vectors()
    embedded, faults = verifier.embed_usable(Given(path, verifier.sample_rate, side=side) for path in files.values())
    if embedded is None or (faults and missing == "error"):
        raise InputError(describe_faults(list(faults.values()), len(files)))
    for fault in faults.values():
        typer.echo(f"skipped {fault}", err=True)
    ids = [name for place, name in enumerate(files) if place not in faults]
    write_vectors(output, Vectors(ids, embedded.vectors, verifier.fingerprint, embedded.measures))


def verify(
    model: Model,
    enroll: Annotated[list[Path], typer.Option(metavar="AUDIO", help="A recording of the known speaker; repeatable.")],
    test: Annotated[Path, typer.Option(metavar="AUDIO", help="The recording in question.")],
    p_target: Annotated[float, typer.Option(metavar="P", help="The prior that the speakers are the same.")] = 0.5,
    enroll_side: Side = None,
    test_side: Side = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Give the calibrated log-likelihood ratio that two sets of recordings share a speaker, and the decision."""
    from ...evaluation import OperatingPoint
    from ..model.verifier import Verifier

    threshold = OperatingPoint(p_target).threshold
    verifier = Verifier.load(model)
    llr = verifier.verify(enroll, test, enroll_side=enroll_side, test_side=test_side)
    decision = "same speaker" if llr >= threshold else "different speakers"
    cautions = list(verifier.cautions)
    if enroll_side == test_side and any(path.read_bytes() == test.read_bytes() for path in enroll):
        cautions.append("The test recording is also an enrolment recording, so this says nothing about the speaker.")
    if as_json:
        print(
            json.dumps(
                {"llr": llr, "p_target": p_target, "threshold": threshold, "decision": decision, "cautions": cautions}
            )
        )
    else:
        print(f"LLR {llr:+.2f} (natural log; {llr / math.log(10):+.2f} in log10)")
        print(f"decision: {decision}, at a prior of {p_target:g} (threshold {threshold + 0:+.2f})")
        for caution in cautions:
            print(f"caution: {caution}")
