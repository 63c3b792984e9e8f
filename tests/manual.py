"""Running the examples of a page of the manual: its ```python and ```sh blocks, in order, in the current folder."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from ivkit.pipeline.cli import main

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PLAIN_COMMANDS = re.compile(r"(ivkit [\w ./=,:+#-]+\n)+")


def examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


def run_examples(page):
    """Gives the names that the Python examples have defined."""
    names = {"__name__": "example"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif PLAIN_COMMANDS.fullmatch(code):  # In this process, which saves loading the libraries for each line.
            for line in code.splitlines():
                run_command(line)
        else:
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            done = subprocess.run(
                ["bash", "-ec", code], capture_output=True, text=True, env=os.environ | {"PATH": path}
            )
            assert done.returncode == 0, done.stderr
    return names


def run_command(line):
    try:
        main(shlex.split(line, comments=True)[1:])
    except SystemExit as stop:
        assert not stop.code, line
