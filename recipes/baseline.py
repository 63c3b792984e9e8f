"""The system of Rajan et al. (2014), gender-independent, on any corpus: `ivkit run baseline --data PATH`."""

from ivkit.pipeline import Experiment, System, calibrate, prepare, recipe, report_system, trainable


@recipe()
def baseline(experiment: Experiment) -> None:
    # Where the corpus brings no trials, a third of its speakers are held out to make some.
    corpus = trainable(experiment, experiment.corpus())

    # MFCC features, a UBM, Baum-Welch statistics, the extractor, and then an i-vector for every utterance.
    system = System(experiment, corpus.utterances, fit_sizes=True, set_aside=True)
    prepare(system)

    # Whitening, length normalisation and PLDA, trained on the training speakers' i-vectors.
    scorer = system.scorer()

    # From PLDA's scores to likelihood ratios, learned on speakers that are left out of training in turn.
    calibration = calibrate(system)

    report_system(system, corpus, system.model(scorer, calibration), title="ivkit baseline")


if __name__ == "__main__":
    baseline.main()
