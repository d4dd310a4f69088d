"""Windows of sound on a video's clock. docs/audio.md says how they are aligned."""

from clipfeed.video.audio.describe import AUDIO_SUFFIXES, describe_sound
from clipfeed.video.audio.read import read_sound, sound_library

__all__ = ["AUDIO_SUFFIXES", "describe_sound", "read_sound", "sound_library"]
