"""Checks and times Tenrill beside TensorFlow, XLA, ONNX Runtime and OpenVINO."""

import argparse
import hashlib
import json
import math
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import report
from cases import HOME, TENSORFLOW, TOLERANCE, Case, Figures, RunError, figures_from
from peers import PEERS
from results import RUNNERS, Results, Row, geometric_mean, is_complete, ratios, rounded

HERE = Path(__file__).parent
CASES = (
    "resnet50-b1",
    "resnet50-b8",
    "mobilenet-v2-b1",
    "efficientnet-b0-b1",
    "densenet121-b1",
    "convnext-b1",
    "unet-b1",
    "dilated-1d-b1",
    "vit-b1",
    "text-encoder-b1",
    "text-encoder-b8",
    "lengths-sweep",
    "lstm-b1",
    "lstm-b32",
    "bigru-b1",
    "mlp-b1",
    "mlp-b4096",
    "text-classifier-b64",
    "ranker",
    "log-mel",
    "wave",
    "n-body",
    "train-mlp",
    "train-cnn",
)
TENSORFLOW_MODES = {
    "tf": {},
    "tf-eigen": {"TF_ENABLE_ONEDNN_OPTS": "0"},
    "tf-xla": {"TF_XLA_FLAGS": "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"},
}
# A sweep would have these compile for every length.
STATIC_RUNNERS = ("tf-xla", *PEERS)


def prepare(names: Sequence[str]) -> list[Case]:
    """Builds the cases that are missing, or that were built from other sources."""
    sources = b"".join((HERE / name).read_bytes() for name in ("workloads.py", "networks.py", "requirements.txt"))
    folder = HOME / "cases" / hashlib.sha256(sources).hexdigest()[:12]
    if not folder.exists():
        shutil.rmtree(folder.parent, ignore_errors=True)
    if missing := [folder / name for name in names if not (folder / name / "case.json").exists()]:
        subprocess.run([sys.executable, HERE / "workloads.py", *missing], check=True)
    return [Case.load(folder / name) for name in names]


def one_round(runner: str, library: Path, case: Case, seconds: float) -> Figures:
    if runner in PEERS:
        return figures_from([sys.executable, HERE / "peers.py", runner, case.folder, str(seconds)], {})
    if runner in TENSORFLOW_MODES:
        return case.run(TENSORFLOW, seconds, TENSORFLOW_MODES[runner])
    # Only an untimed run checks the later outputs of a model with state.
    case.run(library, 0, {})
    return case.run(library, seconds, {})


def measure_case(case: Case, runners: Sequence[str], args: argparse.Namespace) -> Row:
    """Each figure from its best round, since a busy machine only ever adds time. The runners take turns."""
    row: Row = {runner: {} for runner in runners if not (case.is_sweep and runner in STATIC_RUNNERS)}
    for _ in range(args.rounds):
        for runner, best in list(row.items()):
            try:
                figures = one_round(runner, args.library.resolve(), case, args.seconds)
                row[runner] = {key: min(value, best.get(key, value)) for key, value in figures.items()}
            except RunError as error:
                print(f"  {runner} failed on {case.folder.name}: {error}", file=sys.stderr)
                del row[runner]
    return row


def measure(args: argparse.Namespace) -> None:
    for prefix in args.names:
        if not any(name.startswith(prefix) for name in CASES):
            sys.exit(f"no workload starts with {prefix}; there are {', '.join(CASES)}")
    cases = prepare([name for name in CASES if name.startswith(tuple(args.names) or "")])
    runners = list(RUNNERS) if args.peers else ["tenrill", "tf"]

    def show(name: str, cells: Sequence[str], factors: Sequence[float]) -> None:
        print(f"{name:20}", *(f"{cell:>11}" for cell in [*cells, *report.times(*factors)]), flush=True)

    show("one run, ms", [*runners, *(f"x {name}" for name in ("tf", "best", "start", "memory"))], [])
    results: Results = {}
    for case in cases:
        row = results[case.folder.name] = measure_case(case, runners, args)
        cells = [rounded(row[runner]["run_ms"]) if runner in row else "-" for runner in runners]
        show(case.folder.name, cells, ratios(row) if is_complete(row) else [])
    if args.json:
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    require_complete(results)
    show(report.MEAN, [""] * len(runners), geometric_mean(results.values()))


def require_complete(results: Results) -> None:
    """A summary that left out a failure would flatter."""
    if failed := [name for name, row in results.items() if not is_complete(row)]:
        sys.exit(f"Tenrill or TensorFlow failed on {', '.join(failed)}")


def draw(args: argparse.Namespace) -> None:
    results: Results = json.loads(args.json.read_text())
    require_complete(results)
    if args.svg:
        args.svg.write_text(report.chart(results))
    print(report.markdown(results), end="")


def eager(_: argparse.Namespace) -> None:
    manifest = HERE.parent / "crates" / "tenrill" / "Cargo.toml"
    cargo: list[str | Path] = ["cargo", "bench", "--locked", "--manifest-path", manifest, "--bench", "eager_step"]
    subprocess.run([*cargo, "--no-run"], check=True)
    ours = figures_from(cargo, {})
    command: list[str | Path] = [sys.executable, HERE / "eager_step.py"]
    modes = [figures_from(command, TENSORFLOW_MODES[mode]) for mode in ("tf", "tf-eigen")]
    theirs = min(modes, key=lambda figures: figures["run_ms"])
    if not math.isclose(ours["loss"], theirs["loss"], rel_tol=TOLERANCE):
        sys.exit(f"the loss is {ours['loss']}, but TensorFlow's is {theirs['loss']}")
    factor = report.times(theirs["run_ms"] / ours["run_ms"])[0]
    print(f"one step: Tenrill {rounded(ours['run_ms'])} ms, TensorFlow {rounded(theirs['run_ms'])} ms, {factor}")
    print(f"memory grew by {ours['growth_mb']:.2f} MB in 10,000 steps")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("measure", help="check a library's results, and time it")
    command.set_defaults(action=measure)
    command.add_argument("--library", type=Path, required=True, help="the libtensorflow.so to measure")
    command.add_argument("names", nargs="*", help="only the workloads whose name starts with one of these")
    command.add_argument("--peers", action="store_true", help="add XLA, ONNX Runtime, OpenVINO, and TF without oneDNN")
    command.add_argument("--seconds", type=float, default=1.0, help="the timed length of a round (default: 1)")
    command.add_argument("--rounds", type=int, default=3, help="how many rounds to take the best of (default: 3)")
    command.add_argument("--json", type=Path, help="write every figure to this file")

    command = commands.add_parser("report", help="print Markdown tables of the figures that measure wrote")
    command.set_defaults(action=draw)
    command.add_argument("json", type=Path)
    command.add_argument("--svg", type=Path, help="also draw a chart in this file")

    command = commands.add_parser("eager", help="time an eager training step from Rust, beside eager TensorFlow")
    command.set_defaults(action=eager)

    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
