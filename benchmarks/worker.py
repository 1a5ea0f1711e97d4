"""Time one Python contestant, in a process of its own: python -m benchmarks.worker FOLDER RUNS."""

import gc
import importlib
import pickle
import sys
import time
from pathlib import Path


def main(folder: Path, runs: int) -> None:
    with (folder / "job.pickle").open("rb") as job:
        contestant, data = pickle.load(job)
    for module in contestant.modules:
        importlib.import_module(module)
    loaded = contestant.load(data)
    for _ in range(runs):
        given = output = None  # so that the peak is that of one run
        gc.collect()
        given = contestant.refresh(loaded)
        start = time.perf_counter()
        output = contestant.run(given)
        seconds = time.perf_counter() - start
        with (folder / "seconds").open("a") as log:
            print(seconds, file=log)
    (folder / "status").write_text(Path("/proc/self/status").read_text())
    if (answer := contestant.answer(output, data)) is not None:
        answer.to_csv(folder / "answer.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
