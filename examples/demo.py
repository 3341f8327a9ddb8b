"""Build matmul.c with plain cc and with nomp-cc, compare their answers, and print the speed-up."""

import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).with_name("matmul.c")


def build_and_run(compiler: str, folder: Path) -> tuple[str, float]:
    binary = folder / compiler
    subprocess.run([compiler, "-O3", "-march=native", SOURCE, "-o", binary], check=True)
    done = subprocess.run([binary], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"the program built by {compiler} failed:\n{done.stderr}")
    answer, seconds = done.stdout.strip(), float(done.stderr.split()[-1])
    print(f"{compiler:8} {seconds:8.4f} s   {answer}", flush=True)
    return answer, seconds


def main() -> None:
    print(f"{SOURCE.name}: a 1000 x 1000 matrix product")
    with tempfile.TemporaryDirectory() as folder:
        want, plain = build_and_run("cc", Path(folder))
        got, fast = build_and_run("nomp-cc", Path(folder))
    if got != want:
        sys.exit("the answers differ")
    print(f"Same answer, {plain / fast:.1f}x faster.")


if __name__ == "__main__":
    main()
