from itertools import product

import numpy as np

from ivkit.evaluation import deal


def test_speakers_are_dealt_in_turn():
    assert [fold.tolist() for fold in deal(7, 3)] == [[0, 3, 6], [1, 4], [2, 5]]


def test_each_speaker_is_in_one_fold_and_no_fold_is_empty():
    for speakers, count in product(range(12), range(1, 8)):
        folds = deal(speakers, count)
        assert sorted(place for fold in folds for place in fold) == list(range(speakers))
        assert len(folds) == min(speakers, count)
        assert all(len(fold) for fold in folds)


def test_every_fold_gets_its_share_of_speakers_who_were_put_together():
    kinds = np.repeat([0, 1, 2], [7, 11, 5])
    shares = np.array([np.bincount(kinds[fold], minlength=3) for fold in deal(len(kinds), 4)])
    assert np.ptp(shares, axis=0).max() == np.ptp(shares.sum(axis=1)) == 1
