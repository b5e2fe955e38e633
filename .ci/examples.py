"""Run the Python blocks of Markdown pages, and notebooks, each in an empty folder."""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def run(path: Path) -> None:
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix == ".ipynb":
            import nbclient
            import nbformat

            nbclient.execute(nbformat.read(path, 4), cwd=folder, timeout=600)
        elif blocks := re.findall(r"^```python\n(.*?)^```", path.read_text(), re.S | re.M):
            command = [sys.executable, "-c", "\n".join(blocks)]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    print(f"{path}: {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, map(Path, sys.argv[1:])))
