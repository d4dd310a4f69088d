"""What is attached to a sample's stretch of time: one `StreamReader` for each kind."""

from clipfeed.index.partners import Audio
from clipfeed.streams.audio import AudioReader
from clipfeed.streams.base import StreamReader
from clipfeed.streams.latents import LatentReader
from clipfeed.streams.paired import AlignedReader, ReferenceReader
from clipfeed.streams.video import VideoReader

#: By `IndexView.kind`.
READERS: dict[str, type[StreamReader]] = {"video": VideoReader, "latent": LatentReader}


def attached_to(video: StreamReader) -> list[StreamReader]:
    """The readers of its view's other streams."""
    view, options, readers = video.view, video.options, list[StreamReader]()
    for name, (stream, partners) in view.streams.items():
        if isinstance(stream, Audio):
            readers.append(AudioReader(view, options, stream, partners))
        elif partners:
            kind = ReferenceReader if stream.kind == "reference" else AlignedReader
            readers.append(kind(view, options, name, stream, partners))
    for reader in readers:
        reader.decoders = video.decoders
    return readers
