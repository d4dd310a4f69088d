"""Windows of sound on a video's clock."""

from clipfeed.media.audio.describe import AUDIO_SUFFIXES, describe_sound, verify_sound
from clipfeed.media.audio.read import read_sound

__all__ = ["AUDIO_SUFFIXES", "describe_sound", "read_sound", "verify_sound"]
