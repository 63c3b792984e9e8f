"""Who speaks on each side of each file, by the keys. `docs/nist.md` says where each format comes from."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ....errors import InputError
from .releases import Releases, corpus_of, fields

TELEPHONE, INTERVIEW, MICROPHONE_CALL, OTHER = "telephone", "interview", "microphone call", "summed or short"
_KIND_FOLDERS = {
    "tel_phn": TELEPHONE,
    "phonecall/tel": TELEPHONE,
    "mic_int": INTERVIEW,
    "interview": INTERVIEW,
    "mic_phn": MICROPHONE_CALL,
    "phonecall/mic": MICROPHONE_CALL,
    "summed": OTHER,
    "10sec": OTHER,
}
# The places of the two speakers and their sexes in a line of each release's table of calls.
_SWITCHBOARD = {"swb2p1": (2, 3, 5, 6), "swb2p2": (2, 3, 4, 5), "swb2p3": (3, 4, 5, 6), "swbcell": (1, 2, 3, 4)}
_FAULTY_CALLS = {"fe_03_00446", "fe_03_01243", "fe_03_06716", "sw_40019", "sw_40022", "sw_45024"}  # As Kaldi has them.


class Side(NamedTuple):
    """One speaker's channel, "A" or "B", of one file."""

    corpus: str
    segment: str
    side: str

    @classmethod
    def of(cls, corpus: str, file: str, side: str) -> Side:
        """From a key's fields: a name with or without folders and suffix, and a side in either case."""
        return cls(corpus, file.rpartition("/")[2].partition(".")[0].lower(), "B" if side.upper() == "B" else "A")

    @property
    def id(self) -> str:
        return "-".join(self)


class Label(NamedTuple):
    """`kind` is None where the key does not say how the speech was recorded."""

    side: Side
    speaker: str
    sex: str
    kind: str | None = None


class Trial(NamedTuple):
    """A line of the SRE12 key, with the numbers of its common conditions."""

    model: str
    test: Side
    target: bool
    conditions: tuple[int, ...]


def sre12_targets(releases: Releases) -> Iterator[Label]:
    """The files of SRE12's target speakers: old ones from SRE06, SRE08 and SRE10, and new ones from SRE12."""
    tables = releases.keys("nist_sre12_*speakertable*.csv")
    sexes = {row[0]: row[1] for table in tables for row in fields(table, 2, header=True)}
    for path in releases.keys("nist_sre12_*speaker_2_files_map*.txt"):
        for speaker, files, *_ in fields(path, 2, None):
            if speaker not in sexes:
                raise InputError(
                    f"{path}: no speaker table gives the sex of {speaker}. Add the file "
                    "NIST_SRE12_..._speakertable that came with this one."
                )
            for file, _, side in (item.partition(":") for item in files.split(",")):
                yield Label(Side.of(corpus_of(PurePosixPath(file)) or "", file, side), speaker, sexes[speaker])


def sre12_trials(key: Path) -> Iterator[Trial]:
    """The trials that belong to a common condition."""
    for model, file, side, label, _, *flags in fields(key, 10, header=True):
        if conditions := tuple(number for number, flag in enumerate(flags[:5], 1) if flag.upper() == "Y"):
            yield Trial(model, Side.of("sre12", file, side), label.lower() in ("target", "known_target"), conditions)


def master_key(releases: Releases) -> Iterator[Label]:
    """SRE04 to SRE10 from Hyperion's master key, leaving out the lines that Hyperion does."""
    kinds = {("tel", "phonecall"): TELEPHONE, ("mic", "interview"): INTERVIEW, ("mic", "phonecall"): MICROPHONE_CALL}
    for path in releases.keys("nist_sre_segments_key*.csv")[-1:]:
        for row in fields(path, 41):
            if row[33].isdigit() and int(row[33]) < 12 and "N/A" not in (row[4], row[9]):
                usable = row[40] == "N" and row[24] in ("short", "long") and "unacceptable" not in ",".join(row)
                kind = kinds.get((row[13], row[14]), OTHER) if usable else OTHER
                yield Label(Side.of(f"sre{int(row[33]):02}", row[0], row[2]), row[9], row[4], kind)


def speaker_list(path: Path) -> Iterator[Label]:
    """SRE04 to SRE08 from OpenSLR's resource 15."""
    for speaker, sex, year, segment, side, *_ in fields(path, 5, None):
        yield Label(Side.of(f"sre{year[-2:]}", segment, side), speaker, sex)


def sre08(releases: Releases) -> Iterator[Label]:
    """The core condition's training segments, and the tests of its target trials."""
    models = {}
    for path in releases.keys("nist_sre08_short2.model.key"):
        for model, sex, file, speaker, *_ in fields(path, 4, header=True):
            models[model] = speaker, sex
            yield Label(Side.of("sre08", file.partition(":")[0], file[-1]), speaker, sex)
    yield from _target_tests("sre08", releases.keys("nist_sre08_short2-short3.trial.key"), models)


def sre10(releases: Releases) -> Iterator[Label]:
    """The extended core condition's training segments, and the tests of its target trials."""
    keys = (row for path in releases.keys("coreext.modelkey.csv") for row in fields(path, 2))
    speakers, models = {row[0]: row[1] for row in keys if row[1] != "NOT_SCORED"}, {}
    for path in releases.keys("coreext.trn"):
        for model, sex, file, *_ in fields(path, 3, None):
            if model in speakers:
                models[model] = speakers[model], sex
                yield Label(Side.of("sre10", file.partition(":")[0], file[-1]), *models[model])
    yield from _target_tests("sre10", releases.keys("coreext-coreext.trialkey.csv"), models)


def _target_tests(corpus: str, keys: list[Path], models: dict[str, tuple[str, str]]) -> Iterator[Label]:
    for model, segment, side, label, *_ in (row for path in keys for row in fields(path, 4)):
        if label == "target" and model in models:
            yield Label(Side.of(corpus, segment, side), *models[model])


def sre08_kinds(releases: Releases) -> dict[tuple[str, str], str]:
    """How each segment was recorded. SRE08 keeps calls and interviews in the same folders."""
    kinds = {}
    for path in releases.keys("nist_sre08_*.segment.key"):
        for segment, _, _, speech, _, first_side, *_ in fields(path, 6, header=True):
            on_microphone = first_side.partition(":")[2].startswith("m")
            call = MICROPHONE_CALL if on_microphone else TELEPHONE
            kinds["sre08", segment.lower()] = call if speech == "phonecall" else INTERVIEW
    return kinds


def folder_kind(path: Path) -> str | None:
    """How a file was recorded, where its folders inside the release say so."""
    folders = f"/{'/'.join(path.parent.parts[-2:]).lower()}/"
    return next((kind for name, kind in _KIND_FOLDERS.items() if f"/{name}/" in folders), None)


def fisher(releases: Releases) -> Iterator[Label]:
    for path in releases.keys("fe_03_p?_calldata.tbl"):
        for row in fields(path, 12, header=True):
            yield from _call("fisher", f"fe_03_{row[0]}", row[5], row[10], row[6], row[11])


def switchboard(releases: Releases) -> Iterator[Label]:
    for path in releases.keys("*callstat*.tbl"):
        if (corpus := corpus_of(path) or "") not in _SWITCHBOARD:
            continue
        rows = list(fields(path, max(_SWITCHBOARD[corpus]) + 1))
        if corpus == "swb2p2":  # Only the table beside it, with a line for each side, names the files.
            names = [row[0] for row in fields(path.with_name("callinfo.tbl"), 1)][1::2]
        else:
            names = [row[0] if corpus == "swb2p1" else f"sw_{row[0]}" for row in rows]
        for name, row in zip(names, rows, strict=False):
            yield from _call(corpus, name, *(row[place] for place in _SWITCHBOARD[corpus]))


def _call(corpus: str, file: str, *speakers_and_sexes: str) -> Iterator[Label]:
    for side, speaker, sex in zip("AB", speakers_and_sexes[:2], speakers_and_sexes[2:], strict=True):
        if file not in _FAULTY_CALLS:
            # Some households shared a number, so the sex is part of the name.
            yield Label(Side.of(corpus, file, side), f"{corpus}-{speaker}{sex[:1].lower()}", sex, TELEPHONE)


def i4u_lists(folder: Path) -> dict[str, list[Label]]:
    """The originals under "enroll" and "test" in I4U's lists, as bob.db.nist_sre12 spells them."""
    labels: dict[str, list[Label]] = {"enroll": [], "test": []}
    for sex in ("male", "female"):
        for role, name in (("enroll", "for_models.lst"), ("test", "for_probes.lst")):
            if not (path := folder / sex / "dev" / name).is_file():
                raise InputError(f"{path} is missing. --i4u takes the folder that holds male/dev and female/dev.")
            for file, speaker, *_ in fields(path, 2, None):
                if original := re.fullmatch(r"mix(\d\d)/(.+)([AB])", file):
                    side = Side.of(f"sre{original[1]}", original[2], original[3])
                    labels[role].append(Label(side, speaker.removeprefix("MIX"), sex))
    return labels
