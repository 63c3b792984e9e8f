"""What a user keeps: embedders, scorers, calibration and the `Verifier`. It knows no training and no cache."""
