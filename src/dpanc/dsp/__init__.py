"""Signal processing that knows nothing of devices."""
