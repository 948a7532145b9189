"""Saves the benchmark's models as their users would, and records their cases: `workloads.py FOLDER...`."""

import sys
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.tools import saved_model_utils

import networks
from cases import Array, Case

# Saves a model at a path, and returns what makes its inputs for a batch size.
MakeInputs = Callable[[int], list[Array]]
Workload = Callable[[Path], MakeInputs]


def normal(*shape: int) -> Array:
    return np.random.standard_normal(shape).astype(np.float32)


def ids(vocabulary: int, *shape: int) -> Array:
    return np.random.randint(0, vocabulary, shape, np.int32)


def settle(model: keras.Model, sample: Array) -> None:
    """Gives untrained weights a trained model's spread, so that a wrong kernel shows in the output."""
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            weight.assign_add(0.1 * normal(*weight.shape))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(tf.constant(sample), training=True)


def export(model: keras.Model, path: Path, sample: Callable[[int], Array]) -> MakeInputs:
    settle(model, sample(4))
    model.export(path, verbose=False)
    return lambda batch: [sample(batch)]


def on_floats(network: Callable[[], keras.Model], mean: float = 0, spread: float = 1) -> Workload:
    def build(path: Path) -> MakeInputs:
        model = network()
        return export(model, path, lambda batch: mean + spread * normal(batch, *model.input_shape[1:]))

    return build


def classifier(application: Callable[..., keras.Model]) -> Workload:
    return on_floats(lambda: networks.classifier(application), mean=128, spread=64)


def save(module: tf.Module, step: Callable[..., object], path: Path, *inputs: Array) -> MakeInputs:
    specs = [tf.TensorSpec.from_tensor(tf.constant(value), f"x{index}") for index, value in enumerate(inputs)]
    tf.saved_model.save(module, path, signatures=tf.function(step, input_signature=specs))
    return lambda _: list(inputs)


def text_encoder(path: Path) -> MakeInputs:
    model = networks.text_encoder(128, vocabulary=30522, width=384, depth=6, heads=12)
    return export(model, path, lambda batch: ids(30522, batch, 128))


def lengths(path: Path) -> MakeInputs:
    """A small encoder that is given another sequence length on every call."""
    model = networks.text_encoder(None, vocabulary=1000, width=128, depth=2, heads=4)
    settle(model, ids(1000, 1, 4))
    module = tf.Module()
    module.state = [variable.value for variable in model.variables]
    # Every length leaves its mark here, so that all of them are checked.
    module.total = tf.Variable(tf.zeros(128))

    def encode(tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        encoded = model(tokens[None])
        return encoded, module.total.assign_add(encoded[0, -1])

    tf.saved_model.save(module, path, signatures=tf.function(encode, input_signature=[tf.TensorSpec([None], tf.int32)]))
    return lambda _: [ids(1000, 200)]


def text_classifier(path: Path) -> MakeInputs:
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(np.random.choice(letters, np.random.randint(2, 10))) for _ in range(5000)]

    def sentence() -> str:
        ranks = np.random.zipf(1.2, np.random.randint(5, 20))
        return " ".join(words[rank % len(words)] for rank in ranks).capitalize() + str(np.random.choice(list(".!?")))

    def reviews(count: int) -> Array:
        return np.array([" ".join(sentence() for _ in range(4)).encode() for _ in range(count)], object)

    return export(networks.text_classifier(list(reviews(1000))), path, reviews)


def ranker(path: Path) -> MakeInputs:
    """Takes serialized tf.Example records, as a recommender does when it is served."""
    module = tf.Module()
    module.tables = [tf.Variable(0.1 * normal(20000, 16)) for _ in range(26)]
    module.weights = [tf.Variable(normal(a, b) / a**0.5) for a, b in [(429, 256), (256, 128), (128, 1)]]
    sparse = {f"c{index}": tf.io.VarLenFeature(tf.string) for index in range(26)}

    def score(examples: tf.Tensor) -> tf.Tensor:
        parsed = tf.io.parse_example(examples, {**sparse, "dense": tf.io.FixedLenFeature([13], tf.float32)})
        columns = [parsed["dense"]]
        for name, table in zip(sparse, module.tables, strict=True):
            buckets = parsed[name].with_values(tf.strings.to_hash_bucket_fast(parsed[name].values, 20000))
            columns.append(tf.nn.safe_embedding_lookup_sparse(table, buckets))
        x = tf.concat(columns, 1)
        for weight in module.weights[:-1]:
            x = tf.nn.relu(x @ weight)
        return x @ module.weights[-1]

    def example() -> bytes:
        record = tf.train.Example()
        record.features.feature["dense"].float_list.value.extend(normal(13))
        for name in sparse:
            words = [b"id%d" % word for word in ids(10**6, np.random.randint(4))]
            record.features.feature[name].bytes_list.value.extend(words)
        return bytes(record.SerializeToString(deterministic=True))

    return save(module, score, path, np.array([example() for _ in range(64)], object))


def log_mel(path: Path) -> MakeInputs:
    """The features of ten seconds of speech."""

    def features(audio: tf.Tensor) -> tf.Tensor:
        bank = tf.signal.linear_to_mel_weight_matrix(80, 257, 16000, 80, 7600)
        return tf.math.log(tf.square(tf.abs(tf.signal.stft(audio, 400, 160, 512))) @ bank + 1e-3)

    return save(tf.Module(), features, path, normal(160000))


def wave(path: Path) -> MakeInputs:
    """A loop of slices and elementwise arithmetic, as in a simulation on a grid."""

    def simulate(u: tf.Tensor) -> tf.Tensor:
        v = tf.zeros_like(u)
        for _ in tf.range(50):
            p = tf.pad(u, [[1, 1], [1, 1]])
            v += 0.1 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u - 0.1 * tf.sin(u))
            u += 0.1 * v
        return u

    return save(tf.Module(), simulate, path, normal(512, 512))


def n_body(path: Path) -> MakeInputs:
    """One step of gravity between all pairs of 1024 bodies, by broadcasting."""

    def step(position: tf.Tensor, velocity: tf.Tensor, mass: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        offset = position[None] - position[:, None]
        nearness = tf.math.rsqrt(tf.reduce_sum(tf.square(offset), -1) + 0.01)
        velocity += 0.01 * tf.reduce_sum(offset * (mass * nearness**3)[..., None], 1)
        return position + 0.01 * velocity, velocity

    return save(tf.Module(), step, path, normal(1024, 3), normal(1024, 3), np.abs(normal(1024)))


def training(network: Callable[[], keras.Model]) -> Workload:
    """One Adam step on a batch of 64. It gives the loss and the norm of each gradient."""

    def build(path: Path) -> MakeInputs:
        model, optimizer, module = network(), keras.optimizers.Adam(1e-4), tf.Module()
        trained = model.trainable_variables
        optimizer.build(trained)
        module.state = [variable.value for variable in [*model.variables, *optimizer.variables]]

        def step(x: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x, training=True)))
            gradients = tape.gradient(loss, trained)
            optimizer.apply(gradients, trained)
            return loss, tf.stack([tf.norm(gradient) for gradient in gradients])

        return save(module, step, path, normal(64, *model.input_shape[1:]), ids(10, 64))

    return build


WORKLOADS: dict[str, Workload] = {
    "resnet50": classifier(keras.applications.ResNet50),
    "mobilenet-v2": classifier(keras.applications.MobileNetV2),
    "efficientnet-b0": classifier(keras.applications.EfficientNetB0),
    "densenet121": classifier(keras.applications.DenseNet121),
    "convnext": on_floats(networks.convnext),
    "unet": on_floats(networks.unet),
    "dilated-1d": on_floats(networks.dilated),
    "vit": on_floats(networks.vision_transformer),
    "text-encoder": text_encoder,
    "lengths": lengths,
    "lstm": on_floats(networks.lstm),
    "bigru": on_floats(networks.bidirectional_gru),
    "mlp": on_floats(networks.mlp),
    "text-classifier": text_classifier,
    "ranker": ranker,
    "log-mel": log_mel,
    "wave": wave,
    "n-body": n_body,
    "train-mlp": training(networks.digit_mlp),
    "train-cnn": training(networks.small_cnn),
}


def record(folder: Path) -> None:
    """A case is named for its workload, then `-b` and its batch size if it has one."""
    print("building", folder.name, file=sys.stderr)
    workload = next(name for name in WORKLOADS if folder.name.startswith(name))
    batch = int(folder.name.removeprefix(workload).partition("-b")[2] or 1)
    # A case is the same whichever others were built before it.
    keras.utils.clear_session()
    keras.utils.set_random_seed(0)
    model = folder / "model"
    inputs = WORKLOADS[workload](model)(batch)
    signature = saved_model_utils.get_meta_graph_def(str(model), "serve").signature_def["serving_default"]
    feeds, fetches = ([side[key].name for key in sorted(side)] for side in (signature.inputs, signature.outputs))
    Case(folder, feeds, fetches).record(inputs)


if __name__ == "__main__":
    for case in sys.argv[1:]:
        record(Path(case))
