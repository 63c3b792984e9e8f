"""The system of Rajan et al. (2014), gender-independent, on any corpus: `ivkit run baseline --data PATH`."""

from ivkit.pipeline import Experiment, recipe, run_system


@recipe()
def baseline(experiment: Experiment) -> None:
    run_system(experiment, experiment.corpus(), title="ivkit baseline")


if __name__ == "__main__":
    baseline.main()
