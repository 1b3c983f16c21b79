"""What the DSMC benchmarks share. Each prints a table, and exits 0 if its targets hold."""
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TIERLINK = os.environ.get("TIERLINK_BINARY", str(ROOT / "target/release/tierlink"))

# L/H = 10 and n2 = 0.8 n1, with SPARTA of September 2025 (g++ -O3, serial): the settings, the flow rate and
# its standard error.
SPARTA = [
    (f"--width {1 / 7} --cells 40x4 --per-cell 128 --dt 0.5 --warmup 120", 0.2252, 0.0007),
    ("--width 1 --cells 60x6 --per-cell 50 --dt 0.2 --warmup 300", 0.2043, 0.0009),
    (f"--width 7 --cells 280x28 --per-cell 10 --dt {1 / 35} --warmup 2100", 0.2522, 0.0019),
]


def start(flags: str, before: Sequence[str] = ()) -> subprocess.Popen[bytes]:
    """Starts `tierlink dsmc`; `before` is the command that runs it, if any."""
    return subprocess.Popen([*before, TIERLINK, "dsmc", "--json", *flags.split()], stdout=subprocess.PIPE)


def result(process: subprocess.Popen[bytes]) -> dict[str, Any]:
    output, _ = process.communicate()
    if process.returncode != 0:
        sys.exit(f"tierlink dsmc exited with {process.returncode}")
    return json.loads(output)


def verdict(row: str, holds: bool) -> bool:
    print(row, "ok" if holds else "MISSED", flush=True)
    return holds
