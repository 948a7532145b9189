"""Reads the pictures in digits.npy, which show 3 1 4 1 5, with TensorFlow and a model that Tenrill saved."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
images = np.load(Path(__file__).with_name("digits.npy"))
print(*model.signatures["serving_default"](images=images)["digit"].numpy())
