import soundfile


def read_audio(path):
    """(channel, time) samples and their rate, as another program reads them."""
    samples, rate = soundfile.read(path, always_2d=True)
    return samples.T, rate
