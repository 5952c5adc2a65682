"""The folder that `predict` or `label` writes its masks to, without harming what is in it.

A mask is named as its photo, and so is the user's own mask. To tell the two apart, each file ends
in a comment with the command's name and a digest of the rest. Only a file whose comment is still
true is ever replaced: not one from elsewhere, and not one of ours that has been edited since.
"""

import hashlib
import logging
import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from spaces.errors import UserError
from trainables.data.discovery.annotated import embedded_photos
from trainables.data.pairs import excerpt, portable
from trainables.data.photos.decoding import list_images
from trainables.data.photos.files import FORMAT_NAMES, converted_originals, is_image, list_files
from trainables.data.photos.video import is_video
from trainables.files import atomic_write

logger = logging.getLogger(__name__)

MASKS, OVERLAYS, PROBABILITIES, PREVIEWS = "masks", "overlays", "probabilities", "previews"

_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_JPEG_END = b"\xff\xd9"
_READ_BYTES = 2**20
# JPEG's usual halved colour resolution would wash the tint out of a thin line.
_FULL_CHROMA = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def list_masks(folder: Path) -> list[Path]:
    """The images below `folder`, less the pictures that are written beside masks."""
    extras = (OVERLAYS, PROBABILITIES, PREVIEWS)
    return [path for path in list_images(folder) if path.relative_to(folder).parts[0] not in extras]


def frame_name(number: int) -> str:
    return f"{number:06}.png"


@dataclass(frozen=True)
class WrittenVideo:
    """`folder` holds a mask for each of its `frames`. Flicker is measured where it is smoothed."""

    folder: Path
    frames: int
    overlay: Path
    flicker: float | None
    smoothed_flicker: float | None

    @property
    def masks(self) -> list[Path]:
        return [self.folder / frame_name(number) for number in range(self.frames)]


@dataclass(frozen=True)
class Written:
    """`masks` maps each photo to its mask. `others` are the images that lie beside those."""

    masks: dict[Path, Path]
    others: list[Path]
    videos: dict[Path, WrittenVideo] = field(default_factory=dict)


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    command: str
    takes_videos: bool = False

    def mask_names(self, inputs: Iterable[Path], below: Path | None = None) -> dict[Path, Path]:
        """For each photo among these files and folders, its mask's path in this folder.

        A photo keeps the subfolders that lead to it from the folder given, or from `below`.
        """
        names: dict[Path, Path] = {}
        for given in map(Path.absolute, inputs):
            if not given.exists():
                raise UserError(f"{given} does not exist.")
            for photo in self._photos_in(given) if given.is_dir() else [given]:
                name = photo.relative_to(below or (given if given.is_dir() else given.parent))
                names.setdefault(photo, name.with_suffix(".png"))
        return names

    def check(self, photos: Iterable[Path], targets: Sequence[tuple[Path, Path]]) -> None:
        """Refuse unless each (source, name) can be written with no loss. Nothing is written yet."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give a folder for the masks.")
        for parent in {parent for _, name in targets for parent in name.parents}:
            if (path := self.path / parent).is_file():
                raise UserError(
                    f"{path} is a file, where a folder is needed. Choose another --out."
                )
        sources: dict[str, Path] = {}
        for source, name in targets:
            # Without case, because the folder may be on a drive that has none.
            first = sources.setdefault(portable(str(name)).casefold(), source)
            if first != source:
                raise UserError(
                    f"{first} and {source} would both be written as {name}. Rename one, give each "
                    "its own --out, or give the folder above both, whose subfolders are kept."
                )
        inputs = {photo.resolve() for photo in photos}
        present = [path for _, name in targets if os.path.lexists(path := self.path / name)]
        if kept := [path for path in present if path.resolve() in inputs or not self._wrote(path)]:
            raise UserError(
                f"This would overwrite {excerpt(kept, 3)}. `segfront {self.command}` replaces only "
                "files that it wrote and that are unchanged. Choose another --out."
            )

    def write(self, name: Path, pixels: np.ndarray) -> None:
        """Save grey or RGB pixels, as PNG or JPEG by the name."""
        if pixels.ndim == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        options, end = ((), _PNG_END) if name.suffix == ".png" else (_FULL_CHROMA, _JPEG_END)
        self._store(name, cv2.imencode(name.suffix, pixels, options)[1].tobytes().removesuffix(end))

    def write_mask(self, name: Path, mask: np.ndarray) -> None:
        """Save a mask of 0 and 255 as PNG. libpng would take as long as a small network does."""
        import imagecodecs  # Slow to import.

        rows = np.pad(mask, ((0, 0), (1, 0)))  # Each starts with its filter, and 0 is none.
        header = struct.pack(">IIBBBBB", mask.shape[1], mask.shape[0], 8, 0, 0, 0, 0)
        data = bytes(imagecodecs.zlibng_encode(rows, level=2))  # type: ignore[arg-type]
        self._store(name, _PNG_START + _chunk(b"IHDR", header) + _chunk(b"IDAT", data))

    def _store(self, name: Path, body: bytes) -> None:
        with atomic_write(self.path / name) as partial:
            partial.write_bytes(body + self._ending(hashlib.sha256(body).hexdigest(), name.suffix))

    @contextmanager
    def writing(self, name: Path) -> Iterator[Path]:
        """Yield the path to write a TIFF or an MP4 to. It gets its name if the block succeeds."""
        with atomic_write(self.path / name) as partial:
            yield partial
            ending = self._ending(_digest(partial, partial.stat().st_size), name.suffix)
            with partial.open("ab") as file:
                file.write(ending)

    def conclude(
        self, names: dict[Path, Path], failures: Sequence[str], videos: int = 0
    ) -> Written:
        if failures:
            raise UserError(
                f"{len(failures):,} of {len(names) + videos:,} {'files' if videos else 'photos'} "
                f"could not be read. Any others have their masks in {self.path}.\n  "
                + "\n  ".join(failures)
            )
        masks = {photo: self.path / name for photo, name in names.items()}
        # Not at any depth, because the folder may be the user's home.
        parents = {mask.parent for mask in masks.values()}
        beside = {path for parent in parents for path in parent.glob("[!.]*") if is_image(path)}
        return Written(masks, sorted(beside - set(masks.values())))

    def _photos_in(self, folder: Path) -> list[Path]:
        files, out = list_files(folder), self.path.resolve()
        if out.is_relative_to(folder.resolve()):  # Our earlier masks are not photos.
            nested = folder / out.relative_to(folder.resolve())
            for photo in filter(self._takes, files):
                if photo.is_relative_to(nested) and not self._wrote(photo):
                    raise UserError(
                        f"--out {self.path} holds photos or masks of yours, such as {photo.name}, "
                        "among the images to read. Choose another folder."
                    )
            files = [path for path in files if not path.is_relative_to(nested)]
        originals, embedded = converted_originals(files), embedded_photos(files)
        photos = [p for p in files if (self._takes(p) and p not in originals) or p in embedded]
        others = [path for path in files if not self._takes(path) and path not in embedded]
        for why, skipped in (("as no photos", others), ("for their JPEG", sorted(originals))):
            if skipped:
                listed = "".join(f"\n  {path}" for path in skipped)
                logger.info(f"Files skipped {why} ({len(skipped):,}):{listed}")
        if not photos:
            raise UserError(f"{folder} holds no photos ({FORMAT_NAMES}).")
        return photos

    def _takes(self, path: Path) -> bool:
        return is_image(path) or (self.takes_videos and is_video(path))

    def _wrote(self, path: Path) -> bool:
        length = len(self._ending("0" * 64, path.suffix))
        if not path.is_file() or (body := path.stat().st_size - length) < 0:
            return False
        with path.open("rb") as file:
            file.seek(body)
            return file.read() == self._ending(_digest(path, body), path.suffix)

    def _ending(self, digest: str, suffix: str) -> bytes:
        """The comment in the form that readers of the format pass over, and its end marker."""
        comment = f"segfront {self.command} {digest[:32]}".encode()
        if suffix == ".tif":
            return comment
        if suffix == ".mp4":
            return (len(comment) + 8).to_bytes(4) + b"free" + comment
        if suffix != ".png":
            return b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + _JPEG_END
        return _chunk(b"tEXt", b"Software\0" + comment) + _PNG_END


def _chunk(kind: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


def _digest(path: Path, length: int) -> str:
    """Of the file's first `length` bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, length, _READ_BYTES):
            digest.update(file.read(min(_READ_BYTES, length - start)))
    return digest.hexdigest()
