"""One small data set, and ways to save and load it."""

from functools import cache

import numpy as np
from PIL import Image

from spaces.data_options import DataOptions
from trainables.data.cache.build import Cache
from trainables.data.cache.index import open_index
from trainables.data.dataset import load_dataset
from trainables.data.demo import draw_tree
from trainables.data.samples import decode_mask

COUNT = 6


@cache
def tree(index):
    """A photo that is not square, and its boolean mask."""
    photo, mask = draw_tree(64, np.random.default_rng(index))
    return photo[:, 8:56], mask[:, 8:56] > 0


def grey(mask):
    return mask.astype(np.uint8) * 255


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image.save(path, **options)


def write(root, images="images/t{}.png", masks="masks/t{}.png", indices=range(COUNT)):
    for index in indices:
        photo, mask = tree(index)
        if images:
            save(root / images.format(index), photo)
        if masks:
            save(root / masks.format(index), grey(mask))
    return root


def load(root=None, **options):
    return load_dataset(DataOptions(root, **options))


def arrays_of(root, **options):
    """The photos and masks at one resolution, and the truth at full size."""
    dataset = load(root, **options)
    arrays = Cache(dataset, None).build([32]).arrays
    truths = [arrays.truth(index)[0] for index in range(len(dataset.pairs))]
    return arrays.images(32), arrays.masks(32), np.array(truths)


def clean_masks():
    return np.array([tree(index)[1] for index in range(COUNT)])


def notes(dataset):
    return "\n".join(dataset.notes)


def masks_of(dataset):
    """Each pair's foreground and its ignored pixels, as booleans."""
    with open_index() as index:
        decoded = [decode_mask(sample, dataset.reading, index) for sample in dataset.samples]
    return [(on > 0, np.zeros(on.shape, bool) if off is None else off > 0) for on, off in decoded]
