"""A case is a model, its inputs, and the outputs that TensorFlow gave: a folder with case.json and tensor files.

A tensor file holds its dtype, rank and dimensions as int64, then its elements. A string is an int64 length and bytes.
"""

import json
import math
import os
import struct
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# `run_ms`, and from the driver also `first_result_ms` and `peak_mb`.
Figures = dict[str, float]

HOME = Path(os.environ["TENRILL_BENCH_HOME"]).resolve()
TENSORFLOW = Path(sysconfig.get_path("purelib")) / "tensorflow" / "libtensorflow_cc.so.2"
DTYPES = {1: "float32", 3: "int32", 7: "object", 9: "int64"}
# The largest error, as a share of the largest expected magnitude.
TOLERANCE = 1e-3


class RunError(Exception):
    """A runner could not run a case, or gave a wrong result."""


def write_tensor(path: Path, value: Array) -> None:
    code = next(code for code, name in DTYPES.items() if value.dtype == name)
    header = struct.pack(f"{2 + value.ndim}q", code, value.ndim, *value.shape)
    if value.dtype == object:
        path.write_bytes(header + b"".join(struct.pack("q", len(text)) + text for text in value.flat))
    else:
        path.write_bytes(header + value.tobytes())


def read_tensor(path: Path) -> Array:
    with path.open("rb") as file:

        def integer() -> int:
            return int.from_bytes(file.read(8), sys.byteorder)

        dtype = DTYPES[integer()]
        shape = [integer() for _ in range(integer())]
        if dtype == "object":
            return np.array([file.read(integer()) for _ in range(math.prod(shape))], object).reshape(shape)
        return np.fromfile(file, dtype).reshape(shape)


def expect_close(got: Array, expected: Array) -> None:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        raise RunError(f"got {got.dtype}{list(got.shape)}, expected {expected.dtype}{list(expected.shape)}")
    close = np.isclose(got, expected, rtol=0, atol=TOLERANCE * np.abs(expected).max())
    if not close.all():
        raise RunError(f"{np.count_nonzero(~close)} of {close.size} values are wrong")


def figures_from(command: Sequence[str | Path], env: Mapping[str, str]) -> Figures:
    """Runs a process whose last line of output is its figures."""
    try:
        done = subprocess.run(
            command, env={**os.environ, **env}, capture_output=True, text=True, errors="replace", timeout=600
        )
    except subprocess.TimeoutExpired as error:
        raise RunError("timed out") from error
    if done.returncode:
        raise RunError(done.stderr.strip().rpartition("\n")[2][:200] or f"exit status {done.returncode}")
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    return figures


@dataclass(frozen=True)
class Case:
    folder: Path
    feeds: list[str]
    fetches: list[str]

    @classmethod
    def load(cls, folder: Path) -> "Case":
        fields = json.loads((folder / "case.json").read_text())
        return cls(folder, fields["feeds"], fields["fetches"])

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def is_sweep(self) -> bool:
        return self.folder.name.endswith("-sweep")

    def inputs(self) -> list[Array]:
        return [read_tensor(self.folder / f"in{index}.tensor") for index in range(len(self.feeds))]

    def expected(self, index: int) -> Array:
        return read_tensor(self.folder / f"out{index}.tensor")

    def record(self, inputs: Sequence[Array]) -> None:
        """Writes the case, with TensorFlow's outputs. Only a model with state keeps its later ones."""
        for index, value in enumerate(inputs):
            write_tensor(self.folder / f"in{index}.tensor", value)
        self._drive(TENSORFLOW, self.folder, 0, {})
        for last in self.folder.glob("*.last"):
            if last.read_bytes() == last.with_suffix("").read_bytes():
                last.unlink()
        fields = {"feeds": self.feeds, "fetches": self.fetches}
        (self.folder / "case.json").write_text(json.dumps(fields, indent=1) + "\n")

    def run(self, library: Path, seconds: float, env: Mapping[str, str]) -> Figures:
        """Times the case, and checks the first and last outputs. With state, the last are known only if untimed."""
        with tempfile.TemporaryDirectory() as outputs:
            figures = self._drive(library, Path(outputs), seconds, env)
            for index in range(len(self.fetches)):
                first, last = f"out{index}.tensor", f"out{index}.tensor.last"
                expect_close(read_tensor(Path(outputs, first)), self.expected(index))
                has_state = (self.folder / last).exists()
                if not has_state or seconds == 0:
                    expected = read_tensor(self.folder / (last if has_state else first))
                    expect_close(read_tensor(Path(outputs, last)), expected)
        return figures

    def _drive(self, library: Path, outputs: Path, seconds: float, env: Mapping[str, str]) -> Figures:
        step = "sweep" if self.is_sweep else "whole"
        command: list[str | Path] = [HOME / "driver", library, self.model, str(seconds), step]
        for index, name in enumerate(self.feeds):
            command += ["-i", name, self.folder / f"in{index}.tensor"]
        for index, name in enumerate(self.fetches):
            command += ["-o", name, outputs / f"out{index}.tensor"]
        return figures_from(command, env)
