"""Execute the tutorial notebooks, failing on any error. With --write, store their outputs."""

import argparse
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).resolve().parent


def run(path: Path, *, write: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, record_timing=False).execute(cwd=str(HERE))
    for cell in notebook.cells:
        # Warnings name the files of the machine that ran them, so they are shown here and never stored.
        for output in [each for each in cell.get("outputs", []) if each.get("name") == "stderr"]:
            print(output.text, end="", file=sys.stderr)
            cell.outputs.remove(output)
    if write:
        notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
        nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="store the outputs in the notebooks")
    write = parser.parse_args().write
    for path in sorted(HERE.glob("*.ipynb")):
        print(path.name, flush=True)
        run(path, write=write)
