"""The source that names manifests."""

from collections.abc import Iterator

from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.manifest import scan_manifest
from clipfeed.sources.shard_jobs import Shards


class Manifests(Source):
    @classmethod
    def claims(cls, location: str, scan: Scan) -> bool:
        return True  # their names are too various to tell by

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        for location in self.locations:
            yield from scan_manifest(location, scan, Shards)
