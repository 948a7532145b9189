"""Keras networks, with random weights."""

from collections.abc import Callable

import keras
from keras import layers


def classifier(application: Callable[..., keras.Model]) -> keras.Model:
    return application(weights=None, classifier_activation=None, input_shape=(224, 224, 3))


def unet() -> keras.Model:
    """Goes back up by transposed convolutions and by bilinear resizing, in turn."""

    def convolutions(x: keras.KerasTensor, width: int) -> keras.KerasTensor:
        for _ in range(2):
            x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x)))
        return x

    x = image = keras.Input((256, 256, 3))
    skips = []
    for width in (16, 32, 64, 128):
        skips.append(convolutions(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = convolutions(x, 256)
    for level, skip in enumerate(reversed(skips)):
        width = skip.shape[-1]
        if level % 2:
            x = layers.UpSampling2D(interpolation="bilinear")(x)
        else:
            x = layers.Conv2DTranspose(width, 3, strides=2, padding="same")(x)
        x = convolutions(layers.Concatenate()([x, skip]), width)
    return keras.Model(image, layers.Conv2D(4, 1)(x))


def convnext() -> keras.Model:
    """ConvNeXt's blocks, with 7x7 depthwise filters, at about a quarter of ConvNeXt-T's cost."""
    x = image = keras.Input((224, 224, 3))
    for stride, width, depth in ((4, 64, 2), (2, 128, 2), (2, 256, 6), (2, 512, 2)):
        x = layers.LayerNormalization()(layers.Conv2D(width, stride, strides=stride)(x))
        for _ in range(depth):
            x = x + feed_forward(layers.LayerNormalization()(layers.DepthwiseConv2D(7, padding="same")(x)))
    return keras.Model(image, layers.Dense(1000)(layers.GlobalAveragePooling2D()(x)))


def dilated() -> keras.Model:
    """Gated causal convolutions over a waveform, as in WaveNet."""
    waveform = keras.Input((4096, 1))
    x = layers.Conv1D(64, 1)(waveform)
    for level in range(10):
        value, gate = (
            layers.Conv1D(64, 3, padding="causal", dilation_rate=2**level, activation=activation)(x)
            for activation in ("tanh", "sigmoid")
        )
        x = x + layers.Conv1D(64, 1)(value * gate)
    return keras.Model(waveform, layers.Conv1D(16, 1)(layers.ReLU()(x)))


def feed_forward(x: keras.KerasTensor) -> keras.KerasTensor:
    return layers.Dense(x.shape[-1])(layers.Dense(4 * x.shape[-1], "gelu")(x))


def attend(x: keras.KerasTensor, heads: int) -> keras.KerasTensor:
    return layers.MultiHeadAttention(heads, x.shape[-1] // heads)(x, x)


def text_encoder(length: int | None, vocabulary: int, width: int, depth: int, heads: int) -> keras.Model:
    ids = keras.Input((length,), dtype="int32")
    x = layers.Embedding(vocabulary, width)(ids)
    for _ in range(depth):
        x = layers.LayerNormalization()(x + attend(x, heads))
        x = layers.LayerNormalization()(x + feed_forward(x))
    return keras.Model(ids, x)


def vision_transformer() -> keras.Model:
    """ViT-Tiny, with 16x16 patches."""
    image = keras.Input((224, 224, 3))
    patches = layers.Reshape((196, 192))(layers.Conv2D(192, 16, strides=16)(image))
    x = patches + keras.random.normal((196, 192), stddev=0.02)
    for _ in range(12):
        x = x + attend(layers.LayerNormalization()(x), heads=3)
        x = x + feed_forward(layers.LayerNormalization()(x))
    return keras.Model(image, layers.Dense(1000)(layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))))


def lstm() -> keras.Model:
    recurrent = [layers.LSTM(128, return_sequences=True), layers.LSTM(128)]
    return keras.Sequential([keras.Input((100, 64)), *recurrent, layers.Dense(10)])


def bidirectional_gru() -> keras.Model:
    recurrent = [layers.Bidirectional(layers.GRU(96, return_sequences=True)) for _ in range(2)]
    return keras.Sequential([keras.Input((80, 40)), *recurrent, layers.Dense(32)])


def mlp() -> keras.Model:
    return keras.Sequential([keras.Input((16,)), *[layers.Dense(64, "tanh") for _ in range(3)], layers.Dense(4)])


def digit_mlp() -> keras.Model:
    hidden = [layers.Dense(512, "relu"), layers.Dense(256, "relu")]
    return keras.Sequential([keras.Input((784,)), *hidden, layers.Dense(10)])


def small_cnn() -> keras.Model:
    x = image = keras.Input((32, 32, 3))
    for width in 32, 64, 128:
        x = layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x))
        x = layers.MaxPool2D()(layers.ReLU()(x))
    return keras.Model(image, layers.Dense(10)(layers.Flatten()(x)))


def text_classifier(corpus: list[bytes]) -> keras.Model:
    """Takes raw text: it is lowered, stripped of punctuation, split, paired into bigrams and looked up."""
    vectorize = layers.TextVectorization(max_tokens=20000, ngrams=2, output_sequence_length=128)
    vectorize.adapt(corpus)
    head = [layers.Embedding(20000, 32), layers.GlobalAveragePooling1D(), layers.Dense(32, "relu"), layers.Dense(4)]
    return keras.Sequential([keras.Input((), dtype="string"), vectorize, *head])
