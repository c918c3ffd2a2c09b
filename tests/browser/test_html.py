"""The HTML report in a browser, and the Markdown report in GitHub's parser."""

import json

import cmarkgfm
import harness
import pytest
from cmarkgfm.cmark import Options
from made_traces import HOSTILE, hostile_traces, pytorch_events, save, span

NAMES = ".operators tbody td:first-child"


@pytest.fixture
def show(browser, tmp_path):
    """Opens an export with no network. No script may fail or alert, and nothing may be fetched."""
    page = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}).new_page()
    faults, requests = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))

    def show(*arguments):
        harness.opscope("export", *arguments, "-o", tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    assert (faults, requests) == ([], [(tmp_path / "report.html").as_uri()])


def slowdown(folder):
    return (
        save(folder / "before.json", pytorch_events(8, lambda step: 40 + step % 2)),
        save(folder / "after.json", pytorch_events(8, lambda step: 100, lambda step: 300)),
    )


def test_it_shows_the_verdict_and_a_waterfall_that_adds_up(show, tmp_path):
    traces = slowdown(tmp_path)
    page = show(*traces)
    assert page.inner_text("h2").startswith("after is 1.50× slower than before")
    assert page.inner_text("h2") in harness.opscope("compare", *traces, "-v").stdout
    assert page.locator(".step .label").all_inner_texts() == [
        "before",
        "aten::linear",
        "aten::relu",
        "remainder",
        "after",
    ]
    start, linear, _, rest, end = (bar.bounding_box() for bar in page.locator(".bar").all())
    assert start["width"] + linear["width"] + rest["width"] == pytest.approx(end["width"], abs=1)
    assert linear["x"] == pytest.approx(start["x"] + start["width"], abs=1)
    assert linear["width"] / rest["width"] == pytest.approx(59.503 / 40.497, rel=0.01)


def test_the_timelines_share_an_axis_and_a_choice_with_the_table(show, tmp_path):
    page = show(*slowdown(tmp_path))
    page.locator(NAMES, has_text="aten::linear").click()
    chosen = page.locator(".slice.chosen")
    call, _, same_call, gemm = (piece.bounding_box() for piece in chosen.all())
    assert call["width"] == pytest.approx(same_call["width"], abs=1)
    assert gemm["width"] / call["width"] == pytest.approx(100 / 30, rel=0.01)
    page.locator(".slice:not(.chosen)").first.click()
    assert page.inner_text("tr.chosen td") == "aten::relu"


def test_the_table_sorts_by_value_filters_and_grows(show, tmp_path):
    lengths = {f"op{i}": (i * 37 % 60 + 1) * 50 for i in range(60)}  # in µs and in ms
    events = [span("cpu_op", name, 9999 * i, us) for i, (name, us) in enumerate(lengths.items())]
    page = show(save(tmp_path / "t.json", events))
    longest_first = sorted(lengths, key=lengths.get, reverse=True)
    assert page.locator(NAMES).all_inner_texts() == longest_first[:25]
    page.get_by_role("button", name="Show all 60").click()
    for heading, order in [
        ("Operator", list(lengths)),
        ("Time", longest_first),
        ("Time", longest_first[::-1]),
    ]:
        page.get_by_role("button", name=heading).click()
        assert page.locator(NAMES).all_inner_texts() == order
    page.get_by_role("searchbox").fill("OP4")
    assert set(page.locator(NAMES).all_inner_texts()) == {n for n in lengths if "op4" in n}


def test_names_stay_text_and_inside_the_page(show, tmp_path):
    page = show(*hostile_traces(tmp_path))
    assert page.locator(NAMES).all_inner_texts() == HOSTILE
    assert "<b>@a|b" in page.inner_text("h2")
    assert page.locator("main script, main b").count() == 0
    for width in (1280, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_each_case_of_a_sweep_opens_from_the_overview(show, tmp_path):
    model, profile = harness.small_model(tmp_path / "m.onnx"), tmp_path / "p.opscope"
    builds = ("--build", "default", "--build", "quant=signed")
    harness.opscope("record", model, *builds, "--dim", "batch=1,8", "--seconds", 0.1, "-o", profile)
    page = show(profile)
    assert page.locator("h2").count() == 0
    page.get_by_role("link", name="m.onnx, x 8x32").click()
    page.wait_for_selector("#case-1 .slice")
    assert "SQNR" in page.locator("#case-1 .operators th").all_inner_texts()
    legend = page.locator("#case-1 .timelines .legend span").all_inner_texts()
    assert {"MatMul", "QMatMul"} <= set(legend)  # each lane has its own build's types


def test_a_tuned_model_has_its_frontier_with_the_recipes(show, tmp_path):
    model, profile = harness.small_model(tmp_path / "m.onnx"), tmp_path / "p.opscope"
    harness.opscope("record", model, "--seconds", 0.01, "-o", profile)

    def mix(ms, db, recipe):
        error = {"value": db, "low": db - 1, "high": db + 1, "samples": 40}
        standing = {"within": db > 30, "chosen": db == 35, "layers": {"int8": len(recipe)}}
        return {"ms": ms, "error": error, "recipe": recipe} | standing

    frontier = [mix(4, 99, []), mix(3, 35, ["quant@<b>=dynamic"]), mix(2, 20, ["quant@*=dynamic"])]
    tuning = {"budget": {"measure": "min-sqnr", "limit": 30}, "met": True, "frontier": frontier}
    text = json.dumps(tuning | {"held_out": None, "sensitivities": [], "search_s": 1})
    saving = f"UPDATE profile SET recording = json_set(recording, '$.tuning', '{text}')"
    harness.query(profile, saving)
    page = show(profile)
    chosen, fastest = (dot.bounding_box() for dot in page.locator(".frontier .mix").all())
    budget = page.locator(".frontier .budget").bounding_box()
    assert fastest["x"] < chosen["x"]
    assert chosen["y"] < budget["y"] + budget["height"] < fastest["y"]
    page.locator(".frontier .picked").click()
    assert page.inner_text(".frontier .recipe").endswith("quant@<b>=dynamic")


def test_a_study_shows_its_tables(show, tmp_path):
    done = harness.opscope("study", "inplace-reshape", "--seconds", 0.1, "-o", tmp_path / "p")
    page = show(tmp_path / "p")
    assert page.inner_text(".study h2") in done.stdout
    cells = page.locator(".study td").all_inner_texts()
    assert cells
    assert all(cell in done.stdout for cell in cells)


def test_names_stay_text_in_githubs_markdown(browser, tmp_path):
    text = harness.opscope(
        "compare", *hostile_traces(tmp_path), "-v", "--format", "markdown"
    ).stdout
    page = browser.new_page()
    page.set_content(cmarkgfm.github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE))
    assert page.locator("body :is(a, b, em, img, script)").count() == 0
    cells = page.locator("table").last.locator("td:first-child")
    assert cells.all_inner_texts() == [*HOSTILE, "remainder"]
    assert "<b>@\u2060a|b" in page.inner_text("strong")  # the joiner keeps it from being a mention


def test_a_generation_has_its_tokens_and_a_waterfall_for_each_phase(show, tmp_path):
    builds = ("--build", "f32:default", "--build", "int4:quant=int4", "--threads", 1)
    sizes = ("--generate", 5, "--prompt-tokens", 9, "--seconds", 0.1)
    harness.opscope("record", "zoo:decoder_tiny", *builds, *sizes, "-o", tmp_path / "p.opscope")
    page = show(tmp_path / "p.opscope")
    tokens = page.locator(".token").all()
    assert len(tokens) == 8
    assert tokens[-1].get_attribute("title").startswith("int4\nPosition 12: ")
    assert tokens[0].bounding_box()["x"] < tokens[3].bounding_box()["x"]
    assert page.locator(".waterfall h3").all_inner_texts()[:2] == [
        f"Where the time of the {phase} phase went" for phase in ("prefill", "decode")
    ]
