"""A benchmark's published file: from EVALHARNESS_DATA, the cache, or the network, once."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalharness.support.errors import HarnessError, InputError
from evalharness.support.files import cache_folder, data_folder, replacing

_may_download = ContextVar("may_download", default=True)


@contextmanager
def no_downloads() -> Iterator[None]:
    """For finding out which benchmarks are already here."""
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


def check_may_download(name: str) -> None:
    if not _may_download.get():
        raise HarnessError(f"{name} is not here yet, and is downloaded when first used.")


@dataclass(frozen=True)
class HubRelease:
    """A data set on the Hugging Face Hub. At a pinned commit, a file is downloaded only once."""

    name: str
    revision: str

    def file(self, path: str, instead: str) -> Path:
        """`instead` is the file that can take its place in EVALHARNESS_DATA."""
        folder = cache_folder() / "benchmarks" / self.name.replace("/", "--") / self.revision[:12]
        if (folder / path).is_file():
            return folder / path
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        where: dict[str, Any] = {"repo_type": "dataset", "revision": self.revision}
        if isinstance(shared := try_to_load_from_cache(self.name, path, **where), str):
            return Path(shared)  # another tool has downloaded it
        check_may_download(instead or self.name)
        try:
            return Path(hf_hub_download(self.name, path, local_dir=folder, **where))
        except Exception as error:  # the hub's, the network's or the disk's
            raise hub_error(self.name, instead, error) from error


def hub_error(name: str, instead: str, error: Exception) -> HarnessError:
    remedy = f" Or put {instead} in the folder that EVALHARNESS_DATA names." if instead else ""
    cause = str(error).rstrip(".")
    return HarnessError(f"Cannot load {name} from the Hugging Face Hub: {cause}.{remedy}")


@dataclass(frozen=True)
class PublishedFile:
    url: str
    sha256: str
    """Of the unzipped content: copies of a release differ in their gzip bytes."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def _cached(self) -> Path:
        return cache_folder() / "benchmarks" / self.sha256[:12] / self.name

    def copy_here(self) -> Path | None:
        """The one that `read` would try first."""
        return self._users_copy() or (self._cached if self._cached.is_file() else None)

    def read(self) -> bytes:
        if own := self._users_copy():
            content = self._verified(own.read_bytes(), zipped=own.suffix == ".gz")
            if content is None:
                raise InputError(
                    f"{own} is damaged or is another version: its checksum is not that of "
                    f"{self.url}. Replace it with that file, or remove it."
                )
            return content
        cached = self._cached
        is_zipped = self.name.endswith(".gz")
        if cached.is_file() and (content := self._verified(cached.read_bytes(), is_zipped)):
            return content
        check_may_download(self.name)
        data = self._download()
        content = self._verified(data, is_zipped)
        if content is None:
            raise HarnessError(f"The file downloaded from {self.url} has the wrong checksum.")
        with replacing(cached) as file:
            file.write(data)
        return content

    def _users_copy(self) -> Path | None:
        folder = data_folder()
        # Some browsers unzip what they download.
        names = (self.name, self.name.removesuffix(".gz"))
        return next((folder / n for n in names if folder and (folder / n).is_file()), None)

    def _verified(self, data: bytes, zipped: bool) -> bytes | None:
        try:
            content = gzip.decompress(data) if zipped else data
        except (OSError, EOFError, zlib.error):
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None

    def _download(self) -> bytes:
        # Late, since these are slow to import, and workers never need them.
        import http.client
        import urllib.request

        from tqdm import tqdm

        try:
            with (
                urllib.request.urlopen(self.url, timeout=30) as response,
                tqdm.wrapattr(response, "read", total=response.length, desc=self.name) as stream,
            ):
                return b"".join(iter(lambda: stream.read(1 << 16), b""))
        except (OSError, http.client.HTTPException) as error:
            place = data_folder() or "a folder, and set EVALHARNESS_DATA to that folder"
            raise HarnessError(
                f"Could not download {self.name} ({error}). "
                f"Fetch {self.url} on another machine, and put it in {place}."
            ) from error
