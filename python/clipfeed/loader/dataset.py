"""From planned units to samples and batches, with stand-ins for bad files. Holds no position."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch

from clipfeed.bucketing.collate import Batch, Sample
from clipfeed.errors import ClipfeedError, DeviceError, StorageError
from clipfeed.index.index import Row
from clipfeed.index.tables.columns import column_name
from clipfeed.loader.readers import Reader
from clipfeed.plan.schedule import Unit
from clipfeed.plan.windows import Draw, draw

Transform = Callable[[Sample, torch.Generator], Sample]
_RETRY_DELAYS = (0.1, 0.5)
_BATCH_KEYS = ("video", "text", "key", "frame_indices", "repeat")


class Loaded(NamedTuple):
    sample: Sample
    repeat: bool
    failures: dict[str, str]  #: the keys that were tried first, and what was wrong with them


class ClipDataset(torch.utils.data.Dataset[Sample]):
    def __init__(
        self, reader: Reader, columns: Sequence[str], transform: Transform | None, replace: bool
    ) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of (sample, generator), not {transform!r}")
        self.reader, self._transform, self._replace = reader, transform, replace
        self._columns = [columns] if isinstance(columns, str) else list(columns)
        known = [name for name in reader.index[0] if name not in _BATCH_KEYS]
        for name in self._columns:
            if name not in known and column_name(name) not in known:
                raise ValueError(f"there is no column {name!r} to add; the index has {', '.join(known)}")

    def __len__(self) -> int:
        return len(self.reader.index)

    def __getitem__(self, unit: Unit) -> Sample:
        """For torch's DataLoader, whose workers can tell of a bad file only by a warning."""
        if not isinstance(unit, Unit):
            raise TypeError("this dataset is indexed by the loader's batch_sampler, not by numbers")
        (loaded,) = self.load([unit], [None])
        for reason in loaded.failures.values():
            warnings.warn(f"a sample was replaced: {reason}", stacklevel=1)
        return loaded.sample | {"repeat": loaded.repeat}

    def load(self, units: Sequence[Unit], outs: Sequence[torch.Tensor | None]) -> list[Loaded]:
        """Windows of one sample, from one pass of the decoder if all goes well."""
        if len(units) == 1:
            return [self._load_or_replace(units[0], outs[0])]
        read = self._read(units[0].sample, units, outs)
        if isinstance(read, str):  # each window by itself, so that results do not depend on the grouping
            return [self._load_or_replace(unit, out) for unit, out in zip(units, outs, strict=True)]
        return [
            Loaded(self._finish(*window), unit.repeat, {}) for unit, window in zip(units, read, strict=True)
        ]

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return self.assemble(
            [Loaded({k: v for k, v in s.items() if k != "repeat"}, s["repeat"], {}) for s in samples], None
        )

    def assemble(self, loaded: Sequence[Loaded], video: torch.Tensor | None) -> Batch:
        """`video` is the tensor that the clips were read into, if there is one."""
        samples = [item.sample for item in loaded]
        if video is None or self._transform:
            batch = self.reader.join(self.reader.agree(samples, [item.repeat for item in loaded]))
        else:
            batch = {"video": video} | self.reader.join(
                [{k: v for k, v in s.items() if k != "video"} for s in samples]
            )
        return batch | {"repeat": torch.tensor([item.repeat for item in loaded], device="cpu")}

    def _load_or_replace(self, unit: Unit, out: torch.Tensor | None) -> Loaded:
        failures: dict[str, str] = {}
        for sample in dict.fromkeys([unit.sample, *unit.stand_ins]):
            read = self._read(sample, [unit], [out])
            if not isinstance(read, str):
                return Loaded(self._finish(*read[0]), unit.repeat or bool(failures), failures)
            failures[self.reader.index[sample].key] = read
        raise too_many_failures("no stand-in for a bad sample could be read", failures)

    def _read(
        self, sample: int, units: Sequence[Unit], outs: Sequence[torch.Tensor | None]
    ) -> list[tuple[Sample, Row, Draw]] | str:
        """The windows or, if the sample may be replaced, what is wrong with its bytes."""
        row = self.reader.index[sample]
        draws = [draw(self.reader.settings, unit.epoch, row.key, unit.window) for unit in units]
        delays = iter(_RETRY_DELAYS)
        while True:
            try:
                samples = self.reader.read(sample, row, units[0].bucket, draws, outs)
                return [(window, row, chance) for window, chance in zip(samples, draws, strict=True)]
            except StorageError:  # it may strike one rank alone, so replacing would set the ranks apart
                if (delay := next(delays, None)) is None:
                    raise
                time.sleep(delay)
            except ClipfeedError as error:
                if not self._replace or isinstance(error, DeviceError):
                    raise
                return str(error)

    def _finish(self, sample: Sample, row: Row, chance: Draw) -> Sample:
        sample |= {"key": row.key} | {name: row[name] for name in self._columns}
        if self._transform is None:
            return sample
        result = self._transform(sample, torch.Generator().manual_seed(chance.seed))
        if not isinstance(result, Mapping):
            raise TypeError(f"transform must return the sample's dict, not {type(result).__name__}")
        return dict(result)


def too_many_failures(what: str, failures: Mapping[str, str]) -> ClipfeedError:
    causes = "".join(f"\n  {reason}" for reason in list(failures.values())[:10])
    return ClipfeedError(f"{what}; {len(failures)} failed:{causes}" + "\n  ..." * (len(failures) > 10))
