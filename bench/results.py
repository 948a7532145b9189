"""Measured figures, and the ratios that are reported from them."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

from cases import Figures

# One case's figures by runner. A runner that could not run the case is left out.
Row = dict[str, Figures]
Results = dict[str, Row]

RUNNERS = {
    "tenrill": "Tenrill",
    "tf": "TensorFlow",
    "tf-eigen": "TF, no oneDNN",
    "tf-xla": "XLA",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}


class Ratios(NamedTuple):
    """How many times better Tenrill is."""

    tensorflow: float
    # Against the fastest other runner, which may be TensorFlow.
    best: float
    # The time to the first result and the peak memory, both against TensorFlow.
    start: float
    memory: float


def is_complete(row: Row) -> bool:
    return "tenrill" in row and "tf" in row


def fastest_other(row: Row) -> str:
    return min((runner for runner in row if runner != "tenrill"), key=lambda runner: row[runner]["run_ms"])


def ratios(row: Row) -> Ratios:
    compared = [("tf", "run_ms"), (fastest_other(row), "run_ms"), ("tf", "first_result_ms"), ("tf", "peak_mb")]
    return Ratios(*(row[runner][figure] / row["tenrill"][figure] for runner, figure in compared))


def geometric_mean(rows: Iterable[Row]) -> Ratios:
    return Ratios(*map(statistics.geometric_mean, zip(*map(ratios, rows), strict=True)))


def rounded(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{float(f'{value:.3g}'):f}".rstrip("0").rstrip(".")
