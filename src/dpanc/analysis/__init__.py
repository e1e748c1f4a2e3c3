"""What a recording says about the scene: covariance, directions and spectra."""
