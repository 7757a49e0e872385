"""python -m tests.fuzz.parsers TARGET FOLDER SECONDS fuzzes a parser. See docs/development.md."""

import sys
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["matchmaking"]):
    from tests.fuzz.targets import TARGETS, seeds


def main(name, folder, seconds):
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(name)):
        (corpus / f"seed-{number}").write_bytes(seed)
    shortest = {}

    def attempt(data):
        """Keeps the shortest input for each place that raises, and lets the search go on."""
        try:
            TARGETS[name](data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if len(data) < shortest.get(place, sys.maxsize):
                shortest[place] = len(data)
                Path(folder, f"{name}-{place}").write_bytes(data)

    options = [f"-max_total_time={seconds}", "-max_len=1500", "-timeout=10", "-print_final_stats=1"]
    atheris.Setup([name, *options, f"-artifact_prefix={corpus}-", str(corpus)], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
