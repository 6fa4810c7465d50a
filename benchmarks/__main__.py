"""Time each case beside its peer or floor."""

import json
from pathlib import Path

import torch
import tyro

from benchmarks.cases import all_cases
from benchmarks.measure import measure


def main(only: str = "", threads: int | None = None, out: Path | None = None) -> None:
    """Print a Markdown table.

    Args:
        only: run just the cases whose name holds this.
        threads: by default, torch's own number.
        out: also write the results here, as JSON.
    """
    torch.set_num_threads(threads or torch.get_num_threads())
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| work | ms | against | its ms | ratio | target |\n" + "| --- " * 6 + "|")
    results = []
    for case in all_cases():
        if only in case.name:
            results.append(result := measure(case))
            other = "absent | "
            if result.ratio:
                other = f"{result.other_milliseconds:.4g} | {result.ratio:.3g}"
            verdict = ", missed" * ((result.ratio or 0) > case.most)
            cells = case.name, f"{result.milliseconds:.4g}", case.other_name, other
            print(f"| {' | '.join(cells)} | {case.most}{verdict} |", flush=True)
    if out:
        out.write_text(json.dumps([result._asdict() for result in results], indent=1))


tyro.cli(main)
