"""The samples of a WAV file, as the whole numbers that it stores."""

import io
import wave
from typing import NamedTuple

import numpy as np

from circle_tools.errors import FileError
from circle_tools.numerics import Array

# A recorder that writes to a pipe cannot know the length, and states about 2 or 4 GiB.
_UNKNOWN_LENGTH = 2**31 - 2**16


class Sound(NamedTuple):
    rate: int
    """Samples in a second."""
    samples: Array
    """Of shape (time, channels): uint8 for 8 bits, int16 for 16, and int32 for 24 or 32."""


def is_wav(data: memoryview) -> bool:
    return (bytes(data[:4]), bytes(data[8:12])) == (b"RIFF", b"WAVE")


def parse(data: memoryview) -> Sound:
    try:
        with wave.open(io.BytesIO(data)) as file:
            channels, width, rate, count, *_ = file.getparams()
            stored = file.readframes(min(count, len(data) // (channels * width)))
    except (EOFError, RuntimeError):
        raise FileError("the WAV file is cut short or damaged") from None
    except wave.Error as error:
        raise FileError(f"this is no plain PCM WAV file ({error}); save it as 16-bit PCM") from None
    if width > 4:
        raise FileError(f"its samples have {8 * width} bits; save it as 16-bit PCM")
    found = len(stored) // (channels * width)
    if found < count and count * channels * width < _UNKNOWN_LENGTH:
        raise FileError(f"the WAV file is cut short: it states {count:,} samples, found {found:,}")
    octets = np.frombuffer(stored, np.uint8, found * channels * width)
    if width == 3:
        samples = np.pad(octets.reshape(-1, 3), ((0, 0), (1, 0))).view("<i4") >> 8
    else:
        samples = octets.view("u1" if width == 1 else f"i{width}")
    return Sound(rate, samples.reshape(found, channels))
