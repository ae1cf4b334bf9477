import io

import numpy as np
from PIL import Image


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, format=kind, **options)
    return file.getvalue()


def scene(width=90, height=60):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)).resize((width, height))


def error(one, other):
    return np.abs(np.asarray(one, int) - np.asarray(other, int)).mean()
