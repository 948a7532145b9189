"""Times one case in ONNX Runtime or OpenVINO, in float32, and prints one line of JSON: `peers.py PEER CASE SECONDS`.

Both are called through their Python bindings, which adds some microseconds to each run.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from cases import Array, Case, expect_close

Run = Callable[[], list[Array]]
THREADS = len(os.sched_getaffinity(0))


def as_onnx(model: Path) -> Path:
    converted = model / "converted.onnx"
    if not converted.exists():
        options = ["--saved-model", str(model), "--opset", "18", "--output", str(converted)]
        subprocess.run([sys.executable, "-m", "tf2onnx.convert", *options], check=True, capture_output=True)
    return converted


def onnxruntime(model: Path, inputs: list[Array]) -> Run:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = ort.InferenceSession(as_onnx(model), options, providers=["CPUExecutionProvider"])
    feeds = dict(zip(sorted(port.name for port in session.get_inputs()), inputs, strict=True))
    return lambda: session.run(None, feeds)


def openvino(model: Path, inputs: list[Array]) -> Run:
    import openvino as ov

    core = ov.Core()
    graph = core.read_model(model)
    graph.reshape({index: list(value.shape) for index, value in enumerate(inputs)})
    # Left to itself, it would compute in bfloat16.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


PEERS = {"onnxruntime": onnxruntime, "openvino": openvino}


def timings(run: Run, seconds: float) -> list[float]:
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(samples) < 5:
        run()
        samples.append(time.perf_counter() - start)
    return samples


def main(peer: str, case: Case, seconds: float) -> None:
    run = PEERS[peer](case.model, case.inputs())
    for index, output in enumerate(run()):
        expect_close(output, case.expected(index))
    timings(run, seconds / 4)
    print(json.dumps({"run_ms": 1e3 * statistics.median(timings(run, seconds))}))


if __name__ == "__main__":
    main(sys.argv[1], Case.load(Path(sys.argv[2])), float(sys.argv[3]))
