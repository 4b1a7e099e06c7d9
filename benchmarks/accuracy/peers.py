"""Score other open trackers on labeled suites, each with its defaults.

  python -m benchmarks.accuracy.peers SUITE... --osnet osnet_x0_25_msmt17.onnx [--peers NAME...]

docs/benchmarks.md has the command that installs them.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from pathlib import Path

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.evaluation import Scorer
from rtl_plugin.io.sequences import find_sequences

from ..trackers import BOXMOT_TRACKER_NAMES, PEER_FACTORIES, TrackerSetup, run_interleaved

DEFAULT_PEERS = ["occluboost", "botsort", "rf-botsort", "rf-bytetrack", "rf-ocsort", "arcsort", "arcsort-dance"]


def score_peers(suite: Path, peer_names: list[str], osnet_path: Path | None) -> dict[str, dict[str, float]]:
    """Return the pooled metrics of each of `peer_names` on `suite`."""
    sequences = find_sequences(suite, require_labels=True)
    tables_by_sequence: dict[str, dict[str, TrackTable]] = {}
    for sequence in sequences:
        setup = TrackerSetup(sequence.fps, bool(sequence.image_paths), osnet_path)
        updates = {name: PEER_FACTORIES[name](setup) for name in peer_names}
        tables_by_sequence[sequence.name], _ = run_interleaved(sequence, updates)
    scorer = Scorer.of(sequences)
    return {
        name: scorer({sequence_name: tables[name] for sequence_name, tables in tables_by_sequence.items()}).pooled
        for name in peer_names
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--peers", nargs="+", choices=PEER_FACTORIES, default=DEFAULT_PEERS)
    parser.add_argument("--osnet", type=Path, help="the ONNX embedder of boxmot's trackers")
    args = parser.parse_args()
    if not args.osnet and set(args.peers) & set(BOXMOT_TRACKER_NAMES):
        parser.error("boxmot's trackers need --osnet")
    print("HOTA / MOTA / IDF1 / identity switches\n\n|", *(f"| {name}" for name in args.peers), "|")
    print("|---" * (len(args.peers) + 1) + "|")
    for suite in args.suites:
        metrics = score_peers(suite, args.peers, args.osnet).values()
        cells = ["| {HOTA:.2f} / {MOTA:.1f} / {IDF1:.1f} / {IDSw}".format(**values) for values in metrics]
        print(f"| {suite.name}", *cells, "|", flush=True)


if __name__ == "__main__":
    main()
