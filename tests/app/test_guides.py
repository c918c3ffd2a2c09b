"""The tutorial's own commands, in order."""

import re
import shlex

import harness
from harness import opscope, report

PAGE = (harness.ROOT / "docs/tutorial.md").read_text()


def test_it_leads_to_the_node_and_the_kernel_that_it_names(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)).replace("\\\n", "")
    for program, *words in map(shlex.split, script.splitlines()):
        assert program == "opscope"
        words += ["--screenshot", "window.png"] if words[0] == "view" else []
        done = opscope(*words, cwd=tmp_path, status=None)
        assert done.returncode in ((0, 1, 3) if "--fail-slower" in words else (0,)), done.stderr
    for name in ("change.opscope", "expand.opscope"):
        result = report(tmp_path / name)
        assert {output["max_abs"] for output in result["comparisons"][0]["outputs"]} == {0}
        kernels = [
            op["implementation"]
            for build in result["builds"]
            for op in build["operators"]
            if op["name"] == "mask.expand"
        ]
        assert f"`{kernels[0]}` became `{kernels[1]}`" in PAGE
    assert "mask.expand" in (tmp_path / "comment.md").read_text().replace("\\", "")
