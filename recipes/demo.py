"""The baseline at a small size, on synthetic voices that need no download: `ivkit run demo`."""

from ivkit.errors import InputError
from ivkit.pipeline import Experiment, Settings, recipe, run_system
from ivkit.pipeline.corpora import read_corpus, write_synthetic_corpus

VOICES = {"speakers": 90, "sessions": 4, "utterances": 3, "seconds": 3}
SYNTHETIC = "The model was trained and calibrated on synthetic speech, so it says nothing about real voices."
REAL_SPEECH = """The speech was synthetic. For real speech:
  ivkit download librispeech LibriSpeech
  ivkit run tuned --data LibriSpeech"""


@recipe(Settings().change({"ubm.components": 64, "ivector.dim": 40}))
def demo(experiment: Experiment) -> None:
    if experiment.data:
        raise InputError("The demo makes its own synthetic speech. For yours: ivkit run baseline --data PATH")
    voices = VOICES | {"sample_rate": experiment.settings.features.sample_rate, "seed": experiment.settings.seed}
    folder = experiment.made_audio(voices, lambda folder: write_synthetic_corpus(folder, **voices))
    run_system(experiment, read_corpus(folder), title="ivkit demo on synthetic speech", cautions=[SYNTHETIC])
    print(REAL_SPEECH)


if __name__ == "__main__":
    demo.main()
