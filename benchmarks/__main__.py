import subprocess
import sys

PARTS = (
    "proxies",
    "terraform",
    "pacing",
    "scaling",
    "bodies",
    "soak",
    "sidecar",
    "month",
    "report",
    "catalog",
    "simulator",
)

chosen = sys.argv[1:] or PARTS
if not set(chosen) <= set(PARTS):
    sys.exit(f"Choose from: {' '.join(PARTS)}")
failed = False
for part in chosen:
    print(f"\n== {part}", flush=True)
    # A process each, because a child's peak memory starts from that of its parent.
    program = f"from benchmarks.{part} import main; main()"
    failed |= subprocess.run([sys.executable, "-c", program]).returncode != 0
sys.exit(failed)
