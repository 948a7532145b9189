"""Times the step of eager_step.rs in eager TensorFlow. It updates with raw ops, which is quicker than Keras."""

import json
import timeit
from itertools import pairwise

import tensorflow as tf

BATCH = 32
WIDTHS = (64, 64, 64, 10)
CHECKED_STEPS = 20
ROUNDS = 10
ROUND_STEPS = 100


def normal(shape: tuple[int, int], seed: int) -> tf.Tensor:
    return tf.raw_ops.StatelessRandomNormal(shape=shape, seed=tf.constant([seed, 0], tf.int64))


def main() -> None:
    shapes = enumerate(pairwise(WIDTHS), 1)
    layers = [(tf.Variable(normal(shape, seed) * 0.1), tf.Variable(tf.zeros(shape[1]))) for seed, shape in shapes]
    variables = [variable for layer in layers for variable in layer]
    slots = [[tf.Variable(tf.zeros_like(variable)) for _ in "mv"] for variable in variables]
    inputs, labels = normal((BATCH, WIDTHS[0]), 0), tf.range(BATCH) % WIDTHS[-1]
    rate, beta1, beta2, epsilon = map(tf.constant, (0.001, 0.9, 0.999, 1e-7))
    powers = [beta1, beta2]

    def step() -> float:
        with tf.GradientTape() as tape:
            x = inputs
            for index, (kernel, bias) in enumerate(layers):
                x = (tf.nn.relu(x) if index else x) @ kernel + bias
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x))
        for variable, (m, v), gradient in zip(variables, slots, tape.gradient(loss, variables), strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=m.handle,
                v=v.handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=rate,
                beta1=beta1,
                beta2=beta2,
                epsilon=epsilon,
                grad=gradient,
            )
        powers[:] = powers[0] * beta1, powers[1] * beta2
        return float(loss)

    losses = [step() for _ in range(CHECKED_STEPS)]
    seconds = min(timeit.repeat(step, repeat=ROUNDS, number=ROUND_STEPS))
    print(json.dumps({"loss": losses[-1], "run_ms": seconds * 1e3 / ROUND_STEPS}))


if __name__ == "__main__":
    main()
