"""Draws noisy seven-segment digits of 16 x 16 pixels. As a script, it writes the tutorial's samples."""

import numpy as np

SIZE = 16
# Each segment's ends, and the segments that each digit lights.
SEGMENTS = {"a": (-1, -2, 1, -2), "b": (1, -2, 1, 0), "c": (1, 0, 1, 2), "d": (-1, 2, 1, 2)}
SEGMENTS |= {"e": (-1, 0, -1, 2), "f": (-1, -2, -1, 0), "g": (-1, 0, 1, 0)}
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def draw(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Images that are turned, scaled and moved at random, and their digits."""
    random = np.random.RandomState(seed)
    labels = random.randint(10, size=count)
    line = np.arange(SIZE) - (SIZE - 1) / 2
    pixels = (line[None, :] + 1j * line[:, None])[None]
    shift = random.uniform(-2, 2, (count, 1, 1)) + 1j * random.uniform(-1.5, 1.5, (count, 1, 1))
    turn = random.uniform(2.0, 2.8, (count, 1, 1)) * np.exp(1j * random.uniform(-0.35, 0.35, (count, 1, 1)))
    places, images = (pixels - shift) / turn, np.zeros((count, SIZE, SIZE))
    for name, (left, top, right, bottom) in SEGMENTS.items():
        nearest = places.real.clip(left, right) + 1j * places.imag.clip(top, bottom)
        is_lit = np.array([name in digit for digit in DIGITS])[labels, None, None]
        images = np.maximum(images, is_lit * np.exp(-8 * np.abs(places - nearest) ** 2))
    return (images + random.normal(0, 0.4, images.shape))[:, None].astype(np.float32), labels


if __name__ == "__main__":
    np.save("calibration.npy", draw(128, seed=1)[0])
    test, answers = draw(500, seed=2)
    np.save("test.npy", test)
    np.save("labels.npy", answers)
