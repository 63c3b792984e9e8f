"""`ivkit extract` and `verify`."""

import json
import math
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from ...errors import InputError

Model = Annotated[Path, typer.Argument(help="A run's model.npz, an .onnx network, hf://OWNER/NAME/FILE or pretrained.")]
Side = Annotated[int | None, typer.Option(min=0, metavar="N", help="The channel to use, from 0, where they differ.")]


def extract(
    model: Model,
    audio: Annotated[list[Path], typer.Argument(help="Audio files, folders of them, or any corpus that `run` takes.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="VECTORS", help="An .npz, .ark, .scp or .csv.")],
    side: Side = None,
    missing: Annotated[Literal["error", "skip"], typer.Option(help="Stop at unusable audio, or skip it.")] = "error",
    allow_commands: Annotated[
        bool, typer.Option("--allow-commands", help="Run the shell commands in a wav.scp.")
    ] = False,
) -> None:
    """Write the vector of each recording. A corpus keeps its identifiers, and a file is named by its path."""
    from ..corpora import read_utterances, sources
    from ..formats.outputs import refuse_overwrite
    from ..formats.quoting import describe_faults
    from ..formats.vectors import Vectors, check_output, write_vectors
    from ..model.verifier import Verifier

    check_output(output)
    table, notes = read_utterances(audio, side=side, allow_commands=allow_commands)
    rows = sources(table)
    for path in [output, output.with_suffix(".ark")] if output.suffix.lower() == ".scp" else [output]:
        refuse_overwrite(path, [model, *audio, *{file for row in rows for file in row.files()}], "vectors")
    verifier = Verifier.load(model)
    verifier.require_vectors()
    embedded, faults = verifier.embed_usable(rows)
    if embedded is None or (faults and missing == "error"):
        raise InputError(describe_faults(list(faults.values()), len(rows)))
    for line in [*(f"note: {note}" for note in notes), *(f"skipped {fault}" for fault in faults.values())]:
        typer.echo(line, err=True)
    ids = [row.id for place, row in enumerate(rows) if place not in faults]
    write_vectors(output, Vectors(ids, embedded.vectors, verifier.fingerprint, embedded.measures, embedded.signatures))


class SeveralEnrolled(TyperCommand):
    """Takes `MODEL --enroll A B` as `MODEL --enroll A --enroll B`, so that a shell's pattern can name the files."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        has_model = False
        for before, word in pairwise(["", *args]):
            is_value = before.startswith("-") and before != "--json" and "=" not in before
            if not word.startswith("-") and not is_value:
                if has_model and words[-2:-1] == ["--enroll"]:
                    words.append("--enroll")
                has_model = True
            words.append(word)
        return super().parse_args(ctx, words)


def verify(
    model: Model,
    enroll: Annotated[list[Path], typer.Option(metavar="AUDIO", help="One or more recordings of the known speaker.")],
    test: Annotated[list[Path], typer.Option(metavar="AUDIO", help="The one recording in question.")],
    p_target: Annotated[float, typer.Option(metavar="P", help="The prior that the speakers are the same.")] = 0.5,
    enroll_side: Side = None,
    test_side: Side = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write the case report.")] = None,
) -> None:
    """Give the calibrated log-likelihood ratio that two sets of recordings share a speaker, and the decision."""
    from ...evaluation import OperatingPoint
    from ..formats.outputs import refuse_overwrite
    from ..model.verifier import Verifier

    if len(test) > 1:
        raise InputError(f"verify takes one --test, and got {len(test)}. Run it once for each recording in question.")
    threshold, verifier = OperatingPoint(p_target).threshold, Verifier.load(model)
    if report:
        from ..reports.case import require_validation

        refuse_overwrite(report, [model, *enroll, *test], "case report")
        require_validation(verifier)
    finding = verifier.compare(enroll, test[0], enroll_side=enroll_side, test_side=test_side)
    if report:
        from ..reports.case import write_case_report

        write_case_report(report, verifier, finding, model)
    llr, decision = finding.score, "same speaker" if finding.score >= threshold else "different speakers"
    if as_json:
        answer = {"llr": llr} if finding.calibrated else {"llr": None, "similarity": llr}
        answer |= {"p_target": p_target, "threshold": threshold, "decision": decision if finding.support else None}
        print(json.dumps(answer | {"cautions": finding.cautions}))
        return
    if finding.support:
        print(f"LLR {llr:+.2f} (natural log; {llr / math.log(10):+.2f} in log10)")
        print(f"decision: {decision}, at a prior of {p_target:g} (threshold {threshold + 0:+.2f})")
    else:
        print("no likelihood ratio, and no decision" if finding.calibrated else f"similarity {llr:+.3f}")
    for caution in finding.cautions:
        print(f"caution: {caution}")
