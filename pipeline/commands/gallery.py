"""`ivkit enroll`, `identify` and `gallery`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ...errors import InputError
from .trained import Model, Side

if TYPE_CHECKING:
    from ..model.embedded import Embedded
    from ..model.gallery import Identification
    from ..model.verifier import Verifier

app = typer.Typer(help="List or remove the people in a gallery.", no_args_is_help=True, rich_markup_mode=None)

GalleryFile = Annotated[
    Path, typer.Argument(metavar="GALLERY", help="The gallery: one SQLite file, such as people.db.")
]
Missing = Annotated[Literal["error", "skip"], typer.Option(help="Stop at unusable audio, or skip it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def enroll(
    model: Model,
    gallery: GalleryFile,
    audio: Annotated[list[Path], typer.Argument(help="Audio files or folders; without --speaker, a speaker/ tree.")],
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="Whose voice is in all the audio.")] = None,
    side: Side = None,
    missing: Missing = "error",
) -> None:
    """Add people to a gallery, or more recordings of people who are in it. The gallery keeps no audio."""
    from collections import Counter

    from ..model.gallery import Gallery, clean_name
    from ..model.verifier import Verifier

    named = _tree(audio) if speaker is None else [(speaker, path) for path in _files(audio)]
    names, people, verifier = [clean_name(name) for name, _ in named], Gallery(gallery), Verifier.load(model)
    people.check(verifier)
    embedded, faults = _embed(verifier, [path for _, path in named], side, missing)
    usable = [name for place, name in enumerate(names) if place not in faults]
    added, enrolled, given = people.add(verifier, usable, embedded), people.speakers(), Counter(usable)
    for name, count in added.items():
        repeated = f" ({given[name] - count} already enrolled)" if count < given[name] else ""
        print(f"{name}: {count} added{repeated}, {enrolled.get(name, 0)} in all")
    print(f"{gallery} holds {_count(len(enrolled), 'speaker')}.")


def identify(
    model: Model,
    gallery: GalleryFile,
    audio: Annotated[list[Path], typer.Argument(help="Audio files, or folders of them, each with one speaker.")],
    p_stranger: Annotated[float, typer.Option(metavar="P", help="The prior that a speaker is not enrolled.")] = 0.5,
    min_probability: Annotated[float, typer.Option(metavar="P", help="Name a speaker only above this.")] = 0.5,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many candidates to list.")] = 5,
    side: Side = None,
    missing: Missing = "error",
    as_json: Json = False,
) -> None:
    """Name the enrolled speaker of each recording, or nobody, with probabilities that allow for a stranger."""
    from dataclasses import asdict

    from ..model.gallery import Gallery
    from ..model.verifier import Verifier

    files, people, verifier = _files(audio), Gallery(gallery), Verifier.load(model)
    people.check(verifier, identifying=True)
    embedded, faults = _embed(verifier, files, side, missing)
    answers = people.identify(verifier, embedded, p_stranger=p_stranger, min_probability=min_probability, top=top)
    found = dict(zip((place for place in range(len(files)) if place not in faults), answers, strict=True))
    if as_json:
        items: list[dict[str, Any]] = [{"audio": str(path)} for path in files]
        for place, item in enumerate(items):
            skipped = {"speaker": None, "probability": None, "candidates": [], "error": faults.get(place)}
            item |= asdict(found[place]) if place in found else skipped
        print(json.dumps(items))
        return
    for place, answer in found.items():
        print(_describe(files[place], answer, verifier.cautions))
    for caution in verifier.cautions:
        print(f"caution: {caution}")


@app.command("list")
def list_speakers(gallery: GalleryFile, as_json: Json = False) -> None:
    """List the enrolled people, each with their number of recordings."""
    from ..model.gallery import Gallery

    speakers = Gallery(gallery).speakers()
    if as_json:
        print(json.dumps([{"speaker": name, "recordings": count} for name, count in speakers.items()]))
    elif speakers:
        print("\n".join(f"{name}\t{_count(count, 'recording')}" for name, count in speakers.items()))
    else:
        typer.echo(f"Nobody is enrolled in {gallery}.", err=True)


@app.command()
def remove(gallery: GalleryFile, names: Annotated[list[str], typer.Argument(help="Whom to remove.")]) -> None:
    """Erase people's names and vectors from the gallery's file."""
    from ..model.gallery import Gallery

    Gallery(gallery).remove(*names)
    print(f"Removed {', '.join(names)}.")


def _files(audio: Sequence[Path]) -> list[Path]:
    from ..corpora import find_audio

    files = []
    for given in audio:
        if not (found := find_audio(given) if given.is_dir() else [given]):
            raise InputError(f"{given} holds no audio files.")
        files += found
    return files


def _tree(audio: Sequence[Path]) -> list[tuple[str, Path]]:
    """Each file with the name of its speaker, which is the first folder below the given one."""
    named = []
    for root in audio:
        for path in _files([root]):
            if len(parts := path.relative_to(root).parts) < 2:
                fault = "is in no speaker's folder" if path.exists() else "does not exist"
                raise InputError(
                    f"{path} {fault}. Give --speaker NAME, or a folder that holds one folder for each speaker."
                )
            named.append((parts[0], path))
    return named


def _embed(
    verifier: Verifier, files: Sequence[Path], side: int | None, missing: str
) -> tuple[Embedded, dict[int, str]]:
    from ..formats.quoting import describe_faults

    embedded, faults = verifier.embed_usable(files, side=side)
    if embedded is None or (faults and missing == "error"):
        raise InputError(describe_faults(list(faults.values()), len(files)))
    for fault in faults.values():
        typer.echo(f"skipped {fault}", err=True)
    return embedded, faults


def _describe(path: Path, answer: Identification, common_cautions: Sequence[str]) -> str:
    rows = [(each.probability, f"{each.speaker} (LLR {each.llr:+.1f})") for each in answer.candidates]
    rows = sorted([*rows, (answer.p_stranger, "a stranger")], key=lambda row: -row[0])
    lines = [f"{path}: {answer.speaker or 'nobody'}"]
    # A probability that rounds to 1 would read as certainty.
    lines += [f"  {'>0.999' if p > 0.999 else '<0.001' if p < 0.001 else f'{p:.3f}':>6}  {who}" for p, who in rows]
    return "\n".join(lines + [f"  caution: {each}" for each in answer.cautions if each not in common_cautions])


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
