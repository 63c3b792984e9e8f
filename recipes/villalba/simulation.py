"""A simulation of SRE12's data from any corpus with sessions. In LibriSpeech, a session is a chapter."""

from collections.abc import Sequence

import polars as pl

from ivkit.errors import InputError
from ivkit.pipeline import Experiment
from ivkit.pipeline.corpora import (
    SCHEMA,
    AddNoise,
    Channel,
    Crop,
    Filter,
    NoiseBank,
    Reverb,
    assign_roles,
    concat,
    derive,
    durations,
    join_utterances,
    talker_files,
    with_role,
)
from ivkit.pipeline.corpora.table import among, item_seeds

from .conditions import CLEAN, ENVIRONMENT, development_copies, noisy_copies

HANDSET = (Channel(spread_db=4, per="utterance"), Filter(name="g712"))
MICROPHONE = (Reverb(rt60_s=(0.15, 0.4), per="utterance"), Channel(spread_db=5, per="utterance"))
MICROPHONES = 3
ENVIRONMENT_SNR_DB = (10, 20)
# A long session adds work, but little that its first minutes do not show.
TESTS_PER_SESSION = 4
TRAINING_SEGMENTS_PER_SESSION = 30

_place = pl.int_range(pl.len()).over("session")


def simulate(experiment: Experiment, table: pl.DataFrame, durations_s: Sequence[float]) -> pl.DataFrame:
    """Calls and interviews made from `table`, with roles. Tests have the three `durations_s`, longest first."""
    settings, longest_s = experiment.settings, durations_s[0]
    table = table.filter(pl.col("transform").is_null()).select(*SCHEMA)
    if settings.data.missing == "skip":
        table = _readable(experiment, table)
    table = divide(table.with_columns(condition=pl.lit(CLEAN)), settings.seed, settings.data.train_subsets)
    # Noise made of speech must hold no voice that a trial asks about.
    others = table.filter(among("speaker", with_role(table, "enroll", "calibration", "test")["speaker"]).not_())
    voices = others if others.height else with_role(table, "plda")
    bank = experiment.noise_bank(voices)

    known = _segments(with_role(table, "plda", "enroll"), durations_s[1], TRAINING_SEGMENTS_PER_SESSION)
    training = _training(with_role(known, "plda"), settings.seed)
    new_targets = _call(known.filter(~among("speaker", training["speaker"]), _place == 0), settings.seed)
    segments = _segments(with_role(table, "calibration", "test"), longest_s, TESTS_PER_SESSION)
    longest = derive(segments, "long", Crop(seconds=longest_s), seed=settings.seed)
    shorter = [
        derive(segments, tag, Crop(seconds=seconds), seed=settings.seed)
        for tag, seconds in zip(("medium", "short"), durations_s[1:], strict=True)
    ]
    tests = concat(*(record(rows, settings.seed) for rows in (longest, *shorter) for record in (_call, _interview)))
    noisy_tests = _noisy_tests(experiment, with_role(longest, "test"), bank, voices)
    development = development_copies(concat(training, tests), bank, settings.seed)
    return _anchored(concat(training, new_targets, tests, noisy_tests, development))


def divide(table: pl.DataFrame, seed: int, train_subsets: Sequence[str] = ()) -> pl.DataFrame:
    """Give each session its roles, by the number of sessions that its speaker has.

    Three or more make an old target, whose longest session trains and enrols, as do any beyond the next two. Two make
    a new target. Half of those with one are for training, and the others are unknown non-targets, for calibration or
    for evaluation. Speakers of `train_subsets` only train.
    """
    sessions = table.with_columns(seconds=durations(table), extra=among("subset", train_subsets).fill_null(False))
    sessions = sessions.group_by("speaker", "session").agg(pl.first("sex"), pl.sum("seconds"), pl.col("extra").any())
    lots = item_seeds(sessions["speaker"], seed)
    sessions = sessions.with_columns(
        lot=lots, count=pl.len().over("speaker"), extra=pl.col("extra").any().over("speaker")
    )
    sessions = sessions.sort("lot", "speaker", -pl.col("seconds").round(3), "session")
    count, lot, rank = pl.col("count"), pl.col("lot"), pl.int_range(pl.len()).over("speaker")
    dealt = pl.int_range(pl.len()).over("sex", "count", "extra") % 4
    roles = (
        pl.when("extra")
        .then(pl.lit("plda"))
        .when(count == 1)
        .then(dealt.replace_strict({0: "plda", 1: "test", 2: "calibration", 3: "plda"}))
        .when(count == 2)
        .then(pl.when(rank == 0).then(pl.lit("enroll")).otherwise(pl.lit("test")))
        .when(rank.is_between(1, 2))
        .then(pl.when((rank + lot) % 2 == 0).then(pl.lit("calibration")).otherwise(pl.lit("test")))
        .otherwise(pl.lit("plda enroll"))
    )
    if (old := sessions.filter(count >= 3, ~pl.col("extra"))["speaker"].n_unique()) < 2:
        raise InputError(
            f"{old} of the {sessions['speaker'].n_unique():,} speakers have three or more sessions, but this recipe "
            "needs at least 2 such speakers: one session enrols, one calibrates and one is tested. Add sessions."
        )
    given = sessions.select("session", roles=roles.str.split(" "))
    return table.drop("roles").join(given, on="session", maintain_order="left")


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


def _segments(table: pl.DataFrame, seconds: float, most: int) -> pl.DataFrame:
    return join_utterances(table, seconds, "joined").filter(_place < most)


def _call(table: pl.DataFrame, seed: int, **columns: object) -> pl.DataFrame:
    recording = pl.coalesce("source", "id") + "-call"
    return derive(table, "call", *HANDSET, seed=seed, channel_type="telephone", recording=recording, **columns)


def _interview(table: pl.DataFrame, seed: int, microphone: int = 1) -> pl.DataFrame:
    recording = pl.coalesce("source", "id") + "-interview"
    return derive(table, f"mic{microphone}", *MICROPHONE, seed=seed, channel_type="microphone", recording=recording)


def _training(segments: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Every segment trains as a call and as an interview. It enrols as one or the other, in turn."""
    enrolled = pl.col("roles").list.contains("enroll")
    by_call, by_interview = (segments.filter(enrolled & (_place % 2 == turn)) for turn in (0, 1))

    def training_only(enrolling: pl.DataFrame) -> pl.DataFrame:
        return assign_roles(segments.filter(~among("id", enrolling["id"])), "plda")

    return concat(
        _call(concat(by_call, training_only(by_call)), seed),
        _interview(concat(by_interview, training_only(by_interview)), seed),
        *(_interview(assign_roles(by_interview, "enroll"), seed, other) for other in range(2, MICROPHONES + 1)),
    )


def _noisy_tests(experiment: Experiment, segments: pl.DataFrame, bank: NoiseBank, voices: pl.DataFrame) -> pl.DataFrame:
    """Conditions 3 to 5: babble or HVAC on interviews, babble or one speaker on calls, and calls from noisy places."""
    rate, seed = experiment.settings.features.sample_rate, experiment.settings.seed
    inputs = {"kind": "talkers", "speech": experiment.audio_digest(voices), "sample_rate": rate, "seed": seed}
    folder = experiment.made_audio(inputs, lambda folder: talker_files(folder, voices, rate, seed))
    babble, hvac = bank.files("babble", "test"), bank.files("hvac", "test")
    if ENVIRONMENT not in bank.kinds:
        experiment.note("There are no environment recordings, so det5 uses the test recordings of babble and HVAC.")
    low_db, high_db = ENVIRONMENT_SNR_DB
    place = AddNoise(
        files=bank.recordings.get(ENVIRONMENT, babble + hvac), snr_db=low_db, snr_range_db=high_db - low_db
    )
    calls, interviews = _call(segments, seed), _interview(segments, seed)
    return concat(
        noisy_copies(concat(calls, interviews), "babble", babble, seed),
        noisy_copies(interviews, "hvac", hvac, seed),
        noisy_copies(calls, "speaker", talker_files(folder, voices, rate, seed), seed),
        _call(derive(segments, ENVIRONMENT, place, seed=seed), seed, condition=ENVIRONMENT),
    )


def _anchored(table: pl.DataFrame) -> pl.DataFrame:
    """Make each segment's longest clean call the source of its other copies.

    An unusable file is then named once, and a copy that noise or cropping leaves without speech is only skipped.
    """
    is_anchor = pl.col("id").str.contains("-joined(-long)?-call$")
    anchor = pl.col("id").filter(is_anchor).first().over("source")
    return table.with_columns(source=pl.when(~is_anchor).then(anchor))
