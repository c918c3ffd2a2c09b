"""The man page, the shells' completion and the manual, against the program's own help."""

import re
import shutil
import subprocess

import harness
import pytest
from harness import opscope

DOCS = [harness.ROOT / "README.md", *sorted((harness.ROOT / "docs").glob("*.md"))]

# Each prints what it offers at the end of the line that is its second argument.
SHELLS = {
    "bash": [
        "-c",
        'source "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _opscope; printf "%s\\n" "${COMPREPLY[@]}"',
    ],
    "fish": ["--no-config", "-c", 'source $argv[1]; complete -C "$argv[2]" | cut -f1'],
    "zsh": ["-f", harness.ROOT / "tests/project/complete.zsh"],
}


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


@pytest.fixture(scope="module")
def flags():
    """By command."""
    listed = opscope("--help").stdout.lower().split("subcommands:")[1].split("exit status")[0]
    commands = re.findall(r"^  ([a-z]+) ", listed, re.M)
    assert {"record", "reference"} <= set(commands)
    helps = {command: opscope(command, "--help").stdout for command in commands}
    for action in ("add", "show", "get", "remove"):
        helps["history"] += opscope("history", action, "--help").stdout
    found = {command: set(re.findall(r"--[a-z][a-z-]+", text)) for command, text in helps.items()}
    return {command: names - {"--help"} for command, names in found.items()}


def test_the_man_page_has_every_flag_under_its_command(flags):
    needs("groff")
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=999n"]
    page = opscope("reference", "man").stdout
    done = subprocess.run(command, input=page, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    sections = dict(part.split("\n", 1) for part in done.stdout.split("\n   opscope ")[1:])
    assert {name: set(re.findall(r"--[a-z-]+", text)) for name, text in sections.items()} == flags


def test_the_manual_names_every_command_and_flag(flags):
    manual = "".join(page.read_text() for page in DOCS)
    words = {f"`opscope {command}" for command in flags}.union(*flags.values()) - {"--output"}
    assert sorted(word for word in words if word not in manual) == []


def test_the_manuals_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    links = [(p, link) for p in DOCS for link in re.findall(r"\]\(([^):]+)\)", p.read_text())]
    assert len(links) > 50
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), (page.name, link)
        assert not anchor or anchor in anchors(target), (page.name, link)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("opscope rec", "record"),
        ("opscope compare p --fail-sl", "--fail-slower"),
        ("opscope compare p --format ma", "markdown"),
        ("opscope history rem", "remove"),
        ("opscope study index", "index-width"),
        ("opscope record zoo:squeezenet1_1", "zoo:squeezenet1_1"),
        ("opscope record m --build quant=sh", "quant=shifted"),
    ],
)
def test_completion(shell, line, expected, tmp_path):
    needs(shell)
    (tmp_path / "_opscope").write_text(opscope("reference", shell).stdout)
    command = [shell, *SHELLS[shell], tmp_path / "_opscope", line]
    offered = subprocess.check_output(command, text=True, cwd=tmp_path, timeout=60).split()
    # Bash replaces only what follows a colon or an equals sign.
    assert offered == [re.split("[:=]", expected)[-1] if shell == "bash" else expected]
