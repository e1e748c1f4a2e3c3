"""Device check, measurement, export, verification and live audio."""
