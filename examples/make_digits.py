"""Trains the example model, which reads noisy 12x12 pictures of digits.

Needs TensorFlow and Keras 3. Writes digits/ and digits.npy beside this script.
"""

from pathlib import Path

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

SIZE = 12
# Each digit is seven rows of five pixels.
FONT = [
    "01110 10001 10011 10101 11001 10001 01110",
    "00100 01100 00100 00100 00100 00100 01110",
    "01110 10001 00001 00010 00100 01000 11111",
    "11110 00001 00001 01110 00001 00001 11110",
    "00010 00110 01010 10010 11111 00010 00010",
    "11111 10000 11110 00001 00001 10001 01110",
    "00110 01000 10000 11110 10001 10001 01110",
    "11111 00001 00010 00100 01000 01000 01000",
    "01110 10001 10001 01110 10001 10001 01110",
    "01110 10001 10001 01111 00001 00010 01100",
]


def draw(digits: npt.NDArray[np.int64], rng: np.random.Generator) -> npt.NDArray[np.float32]:
    """Puts each digit at a random place on a noisy background."""
    glyphs = np.array([[[int(pixel) for pixel in row] for row in glyph.split()] for glyph in FONT])
    _, height, width = glyphs.shape
    images = rng.normal(0, 0.2, (len(digits), SIZE, SIZE, 1))
    for image, digit in zip(images, digits, strict=True):
        top, left = rng.integers(SIZE - height + 1), rng.integers(SIZE - width + 1)
        image[top : top + height, left : left + width, 0] += glyphs[digit]
    return images.astype(np.float32)


def train(rng: np.random.Generator) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 1)),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.GlobalMaxPooling2D(),
            keras.layers.Dense(len(FONT), activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
    digits = rng.integers(len(FONT), size=8000)
    model.fit(draw(digits, rng), digits, batch_size=64, epochs=5, validation_split=0.1, verbose=2)
    return model


def export(model: keras.Model, folder: Path) -> None:
    def classify(images: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = model(images)
        return {"digit": tf.argmax(probabilities, axis=1), "confidence": tf.reduce_max(probabilities, axis=1)}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", classify, [tf.TensorSpec((None, SIZE, SIZE, 1), name="images")])
    archive.write_out(str(folder), verbose=False)


def main() -> None:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    here = Path(__file__).parent
    export(train(rng), here / "digits")
    np.save(here / "digits.npy", draw(np.array([3, 1, 4, 1, 5]), rng))


if __name__ == "__main__":
    main()
