"""Runs a guide's own commands through a shell, on small models and in little time."""

import os
import re
import subprocess
import sys
from pathlib import Path

import harness

# What the shell finds as `opscope`. It changes only how much a command measures, and what cannot be
# tested so: a window becomes a picture, and a gate or a search may give any verdict.
WRAPPER = """#!{python} -IS
import subprocess, sys
words = sys.argv[1:]
if "--seconds" in words:
    del words[words.index("--seconds") : words.index("--seconds") + 2]
if words[0] in ("record", "explain", "tune", "bisect"):
    words += ["--seconds", "0.1"]
if "--generate" in words:
    words[words.index("--generate") + 1] = "4"
if words[0] == "view":
    words += ["--screenshot", "window.png", "--force"]
status = subprocess.run([{program!r}, *words]).returncode
judges = words[0] in ("bisect", "tune") or any(word.startswith("--fail-") for word in words)
sys.exit(0 if judges and status in (1, 3) else status)
"""


def follow(page: str, folder: Path, until: str = "", **env: str) -> str:
    """The page up to the words `until`. Python blocks that start with a file's name are saved."""
    text = (harness.ROOT / "docs" / page).read_text()
    text = text[: text.index(until)] if until else text
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", text, re.S):
        (folder / name).write_text(code)
    blocks = re.findall(r"```sh\n(.*?)```", text, re.S)
    script = "".join(block for block in blocks if "opscope " in block)
    assert script
    wrapper = folder / "bin/opscope"
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(WRAPPER.format(python=sys.executable, program=str(harness.OPSCOPE)))
    wrapper.chmod(0o755)
    own = {
        "PATH": f"{wrapper.parent}:{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(folder / "cache"),
        "OPSCOPE_PYTHON": sys.executable,
    }
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env=os.environ | own | env,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
