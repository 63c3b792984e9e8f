"""A simulation of SRE12's data from any corpus with sessions. In LibriSpeech, a session is a chapter."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ivkit.errors import InputError
from ivkit.features import OTHER_SHARE
from ivkit.pipeline import Experiment, paper_noise
from ivkit.pipeline.corpora import (
    SCHEMA,
    AddNoise,
    Channel,
    Conversation,
    Crop,
    Filter,
    NoiseBank,
    Step,
    among,
    assign_roles,
    concat,
    derive,
    durations,
    join_utterances,
    talker_files,
    with_role,
)

from .conditions import CLEAN, ENVIRONMENT, development_copies, noisy_copies
from .roles import ENROLLED_RECORDINGS, divide, enrollment_counts

HANDSET = (Channel(spread_db=4, per="utterance"), Filter(name="g712"))
MICROPHONE = Channel(spread_db=5, per="utterance")
MICROPHONES = 3
ENVIRONMENT_SNR_DB = (10, 20)
TESTS_PER_SESSION = 4  # A long session adds work, but little that its first minutes do not show.

_place = pl.int_range(pl.len()).over("session")


@dataclass(frozen=True)
class Studio:
    """Makes calls and interviews of segments. The other person in each is one of the files `talkers`."""

    talkers: list[str]
    seed: int

    def call(self, table: pl.DataFrame, *surroundings: Step, tag: str = "call", **columns: object) -> pl.DataFrame:
        """`surroundings` are heard by the handset."""
        steps = (Conversation(files=self.talkers, kind="call"), *surroundings, *HANDSET)
        columns |= {"channel_type": "telephone", "reference": "call", "recording": _recording(tag)}
        return derive(table, tag, *steps, seed=self.seed, **columns)

    def interview(self, table: pl.DataFrame, microphone: int = 1) -> pl.DataFrame:
        """The microphones of one segment hear the same interview in the same room."""
        scene = Conversation(files=self.talkers, kind="interview", microphone=microphone)
        columns = {"channel_type": "microphone", "reference": "interview", "recording": _recording("interview")}
        room = derive(table, "interview", scene, seed=self.seed, **columns)
        return derive(room, f"mic{microphone}", MICROPHONE, seed=self.seed)


def simulate(experiment: Experiment, table: pl.DataFrame, durations_s: Sequence[float]) -> pl.DataFrame:
    """Calls and interviews made from `table`, with roles. Tests have the three `durations_s`, longest first."""
    seed = experiment.settings.seed
    table = table.filter(pl.col("transform").is_null()).select(*SCHEMA)
    if experiment.settings.data.missing == "skip":
        table = _readable(experiment, table)
    table = divide(table.with_columns(condition=pl.lit(CLEAN)), seed)
    # Noise made of speech, and the other talkers, must hold no voice that a trial asks about.
    others = table.filter(~among("speaker", with_role(table, "enroll", "calibration", "test")["speaker"]))
    voices = others if others.height else with_role(table, "plda")
    bank, studio = paper_noise(experiment, voices), Studio(_talkers(experiment, voices), seed)

    known = _in_turns(join_utterances(with_role(table, "plda", "enroll"), durations_s[1], "joined"))
    training = _training(with_role(known, "plda"), studio)
    new_targets = studio.call(known.filter(~among("speaker", training["speaker"]), turn=0).drop("turn"))

    spoken_s = [seconds * (1 - OTHER_SHARE) for seconds in durations_s]
    segments = join_utterances(with_role(table, "calibration", "test"), spoken_s[0], "joined")
    segments = segments.filter(_place < TESTS_PER_SESSION)
    cropped = [
        derive(segments, tag, Crop(seconds=seconds), seed=seed)
        for tag, seconds in zip(("long", "medium", "short"), spoken_s, strict=True)
    ]
    tests = concat(*(record(rows) for rows in cropped for record in (studio.call, studio.interview)))
    noisy_tests = _noisy_tests(experiment, with_role(cropped[0], "test"), bank, studio)
    development = development_copies(concat(training, tests), bank, seed)
    return _anchored(concat(training, new_targets, tests, noisy_tests, development))


def _readable(experiment: Experiment, table: pl.DataFrame) -> pl.DataFrame:
    """Sessions are ranked and joined by length, so a file without one has to go before the features would skip it."""
    faulty = []
    for row in table.iter_slices(1):
        try:
            durations(row)
        except InputError as error:
            faulty.append(row["id"][0])
            experiment.progress.record(f"unusable: {faulty[-1]}: {error}")
    if faulty:
        experiment.note(f"Skipped {len(faulty):,} of {table.height:,} files as unreadable; the log names them.")
    return table.filter(~among("id", faulty))


def _talkers(experiment: Experiment, voices: pl.DataFrame) -> list[str]:
    rate, seed = experiment.settings.features.sample_rate, experiment.settings.seed
    inputs = {"kind": "talkers", "speech": experiment.audio_digest(voices), "sample_rate": rate, "seed": seed}
    files = experiment.made_files(inputs, lambda folder: talker_files(folder, voices, rate, seed))
    return [str(file) for file in files]


def _recording(kind: str) -> pl.Expr:
    return pl.coalesce("source", "id") + f"-{kind}"


def _in_turns(segments: pl.DataFrame) -> pl.DataFrame:
    """As many of each speaker's segments as can enrol, numbered in the column `turn` as the sessions take turns."""
    segments = segments.sort(_place, "id").with_columns(turn=pl.int_range(pl.len()).over("speaker"))
    return segments.filter(pl.col("turn") < ENROLLED_RECORDINGS[1])


def _training(segments: pl.DataFrame, studio: Studio) -> pl.DataFrame:
    """Segments train as a call and as an interview. An old target's first ones also enrol, as one or the other."""
    turn = pl.col("turn")
    enrolled = segments.join(enrollment_counts(with_role(segments, "enroll"), studio.seed), on="speaker")
    enrolled = enrolled.filter(turn < pl.col("enrolled")).drop("enrolled")
    by_call, by_interview = (enrolled.filter(turn % 2 == parity) for parity in (0, 1))
    # The first call stands in for a new target's call when calibrating, so no model may train on it.
    by_call = concat(assign_roles(by_call.filter(turn=0), "enroll"), by_call.filter(turn > 0))

    def with_the_rest(enrolling: pl.DataFrame) -> pl.DataFrame:
        return concat(enrolling, assign_roles(segments.filter(~among("id", enrolling["id"])), "plda"))

    return concat(
        studio.call(with_the_rest(by_call)),
        studio.interview(with_the_rest(by_interview)),
        *(studio.interview(assign_roles(by_interview, "enroll"), other) for other in range(2, MICROPHONES + 1)),
    ).drop("turn")


def _noisy_tests(experiment: Experiment, segments: pl.DataFrame, bank: NoiseBank, studio: Studio) -> pl.DataFrame:
    """Conditions 3 to 5: babble or HVAC on interviews, babble or one speaker on calls, and calls from noisy places."""
    babble, hvac = bank.files("babble", "test"), bank.files("hvac", "test")
    if ENVIRONMENT not in bank.kinds:
        experiment.note("There are no environment recordings, so det5 uses the test recordings of babble and HVAC.")
    low_db, high_db = ENVIRONMENT_SNR_DB
    places = bank.recordings.get(ENVIRONMENT, babble + hvac)
    place = AddNoise(files=places, snr_db=low_db, snr_range_db=high_db - low_db)
    calls, interviews = studio.call(segments), studio.interview(segments)
    return concat(
        noisy_copies(concat(calls, interviews), "babble", babble, studio.seed),
        noisy_copies(interviews, "hvac", hvac, studio.seed),
        noisy_copies(calls, "speaker", studio.talkers, studio.seed),
        studio.call(segments, place, tag=ENVIRONMENT, condition=ENVIRONMENT),
    )


def _anchored(table: pl.DataFrame) -> pl.DataFrame:
    """Make each segment's longest clean call the source of its other copies.

    An unusable file is then named once, and a copy that noise or cropping leaves without speech is only skipped.
    """
    is_anchor = pl.col("id").str.contains("-joined(-long)?-call$")
    anchor = pl.col("id").filter(is_anchor).first().over("source")
    return table.with_columns(source=pl.when(~is_anchor).then(anchor))
