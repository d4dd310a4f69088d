"""Partners that their sample's own source knows, as LeRobot does its cameras and actions."""

import itertools
from collections.abc import Callable, Iterator

from clipfeed.records.arrow import BATCH_ROWS
from clipfeed.records.probing import Probe
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.pairing.source import Owner, owned


class FeaturePairing(Source):
    def __init__(
        self,
        owners: Callable[[], Iterator[Owner]],
        count: int,
        kind: type[Source],
        feature: str,
        probe: Probe,
    ) -> None:
        self._owners, self._count, self._kind, self._feature, self._probe = (
            owners,
            count,
            kind,
            feature,
            probe,
        )

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        find, remaining = self._kind.finder(self._feature, self._probe, scan), self._owners()
        scan.expect(self._count)
        for first in range(0, self._count, BATCH_ROWS):
            owners = itertools.islice(remaining, BATCH_ROWS)
            yield owned([find(video.key, folder, cell) for video, folder, cell in owners], first)
