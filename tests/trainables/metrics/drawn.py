"""Strokes whose length and width are known. A pixel is set if its centre lies in the stroke."""

import numpy as np


def _coordinates(side, degrees, centre):
    rows, columns = np.mgrid[:side, :side] - np.reshape(centre, (2, 1, 1))
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    return columns * cosine + rows * sine, rows * cosine - columns * sine


def line(length, width, degrees, round_ends=False, centre=(110.2, 110.3), side=220):
    along, across = _coordinates(side, degrees, centre)
    if round_ends:
        return np.hypot((abs(along) - length / 2).clip(0), across) <= width / 2
    return (abs(along) <= length / 2) & (abs(across) <= width / 2)


def arc(length, width, degrees, radius, centre=(110.2, 110.3), side=220):
    along, across = _coordinates(side, degrees, centre)
    within = abs(np.arctan2(across, along)) <= length / radius / 2
    return within & (abs(np.hypot(along, across) - radius) <= width / 2)
