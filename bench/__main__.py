"""Build the program as it is distributed, measure it, and print Markdown tables."""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import (
    code,
    console,
    embedding,
    everyday,
    finding,
    operations,
    peers,
    quality,
    registry,
    secret_files,
    soak,
    sources,
    speed,
    threads,
    web,
)
from bench.harness import REPOSITORY

PLAIN = {
    "start": speed.start,
    "peers": peers.peers,
    "execute": speed.execute,
    "everyday": everyday.everyday,
    "secret-files": secret_files.secret_files,
    "wrapped": sources.wrapped,
    "operations": operations.operations,
    "code": code.code,
    "console": console.console,
    "web": web.load,
    "threads": threads.threads,
    "soak": soak.soak,
    "lasting": soak.lasting,
    "mixed": finding.mixed,
    "languages": finding.languages,
}
PARTS = (*PLAIN, "quality", "phrasings", "embedding", "scale", "registry")


def quality_rows(data: Path, folder: Path) -> Iterator[speed.Row]:
    """Each test set, by keyword and hybrid."""
    for name in ("toole", "bfcl"):
        for mode in ("keyword", "hybrid"):
            found = quality.measure(data / name, folder / name / mode, hybrid=mode == "hybrid")
            learned = f"{found.gain:+.1f} after learning; {found.gain_for_unused_tools:+.1f} for tools never executed"
            yield f"nDCG@5, {name}, {mode}", f"{found.ndcg:.1f}", learned


def main() -> None:
    """Run the parts that were asked for."""
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all that can run")
    parser.add_argument("--data", type=Path, help="a folder with the test sets toole/ and bfcl/")
    arguments = parser.parse_args()
    parts = arguments.parts or (PARTS if arguments.data else PLAIN)
    if not set(parts) <= set(PARTS if arguments.data else PLAIN):
        parser.error(f"the parts are {', '.join(PARTS)}, and the last five need --data")

    subprocess.run(["cargo", "build", "--profile", "dist", "--quiet"], cwd=REPOSITORY, check=True)
    for part in parts:
        print(f"\n## {part}\n\n| Measure | Result | Compared |\n|---|---|---|")
        with tempfile.TemporaryDirectory() as name:
            if part in PLAIN:
                rows = PLAIN[part](Path(name))
            elif part == "quality":
                rows = quality_rows(arguments.data, Path(name))
            elif part == "phrasings":
                rows = finding.phrasings(arguments.data, Path(name))
            elif part == "embedding":
                rows = embedding.embedding(arguments.data / "bfcl", Path(name))
            elif part == "registry":
                rows = registry.registry(arguments.data / "bfcl", Path(name))
            else:
                rows = speed.scale(arguments.data / "bfcl", Path(name))
            for row in rows:
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
