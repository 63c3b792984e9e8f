from pathlib import Path

import numpy as np
import soundfile

from ivkit.pipeline.corpora import NoiseBank, read_corpus, write_synthetic_corpus


def level_spread_db(path):
    samples, rate = soundfile.read(path)
    return np.std(10 * np.log10(np.square(samples).reshape(-1, rate // 10).mean(axis=1)))


def test_sre12_babble_is_steady_and_the_note_names_what_stands_for_hvac(tmp_path):
    voices = write_synthetic_corpus(tmp_path / "voices", speakers=4, sessions=1, utterances=2, seconds=3)
    table = read_corpus(voices).utterances
    recorded = NoiseBank({"babble": ["a.wav", "b.wav"], "hvac": ["fan.wav", "hum.wav"], "rain": ["c.wav"]}, "")
    bank, sparse = NoiseBank.of_sre12(tmp_path, table, 8000, 0, recorded), NoiseBank.simulate(tmp_path, table, 8000)
    assert bank.kinds == ["babble", "hvac"]
    assert (bank.files("hvac", "test"), "hum.wav" in bank.note) == (["hum.wav"], True)
    assert len({Path(file).read_bytes() for file in bank.recordings["babble"]}) == 6
    assert max(map(level_spread_db, bank.recordings["babble"])) < 1 < level_spread_db(sparse.recordings["babble"][0])
    assert "synthesised" in NoiseBank.of_sre12(tmp_path, table, 8000, 0, None).note
