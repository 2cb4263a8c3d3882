"""All the models' predictions, of which only a batch is in memory at a time."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

# While one batch is read the last may still be in use, so twice this is resident.
BATCH_BYTES = 256 * 2**20

OnFileProgress = Callable[[str, int, int], None] | None


class PredictionStore(Mapping[str, np.ndarray]):
    """Predictions by name. A file is read again once a batch of others has pushed it out."""

    def __init__(
        self,
        paths: dict[str, Path],
        read: Callable[[Path], np.ndarray],
        bytes_each: int,
        on_progress: OnFileProgress,
        loaded: Mapping[str, np.ndarray],
    ) -> None:
        """`loaded` holds the predictions that share a file, and so stay in memory."""
        self.paths, self._on_progress, self._loaded = paths, on_progress, loaded
        self._size = max(1, BATCH_BYTES // bytes_each)
        self._read = lru_cache(self._size)(read)

    @property
    def fits_in_memory(self) -> bool:
        return len(self) <= self._size

    def __getitem__(self, name: str) -> np.ndarray:
        return self._loaded[name] if name in self._loaded else self._read(self.paths[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def batches(self, stage: str) -> Iterator[dict[str, np.ndarray]]:
        """One pass over the files, in order. `stage` is what a progress bar calls it."""
        batch = {}
        for done, name in enumerate(self, start=1):
            batch[name] = self[name]
            if self._on_progress:
                self._on_progress(stage, done, len(self))
            if len(batch) == self._size or done == len(self):
                yield batch
                batch = {}
