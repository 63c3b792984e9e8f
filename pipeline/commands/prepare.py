"""`ivkit prepare`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Write manifests for a licensed corpus.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def nist(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Folders with the unpacked releases and keys, at any depth.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write the manifests.")],
    speaker_list: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The speakers of SRE04 to SRE08: OpenSLR's resource 15.")
    ] = None,
    i4u: Annotated[
        Path | None, typer.Option("--i4u", metavar="DIR", help="I4U's lists for rajan2014, from bob.db.nist_sre12.")
    ] = None,
    details: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table with the columns id, and recording or condition.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides how speakers and recordings are divided.")] = 0,
) -> None:
    """Prepare NIST SRE 2004 to 2012, Fisher and Switchboard for rajan2014 and villalba2013. No audio is read."""
    from ..corpora.nist import prepare_nist

    prepared = prepare_nist(folders, output, speaker_list=speaker_list, i4u=i4u, details=details, seed=seed)
    for corpus, (sides, speakers) in prepared.sides.items():
        print(f"{corpus}: {sides:,} sides of {speakers:,} speakers")
    for note in prepared.notes:
        print(f"note: {note}")
    for command in prepared.commands:
        print(f"Next: {shlex.join(command)}")
