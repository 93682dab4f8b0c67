"""Run every notebook from top to bottom in a real kernel. JBENCH_SOURCE names the wheel they install."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

for path in sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    cards = sum('class="jbench' in data.get("text/html", "") for data in shown)
    pictures = sum("image/png" in data for data in shown)
    print(f"{path.name}: {cards} cards, {pictures} pictures")
    assert cards and pictures
