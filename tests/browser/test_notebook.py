"""A result of the Python package, as a notebook's page holds it."""

import harness
import opscope
from made_traces import pytorch_events, save


def test_two_results_draw_themselves_and_leave_the_page_alone(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("OPSCOPE_PROGRAM", str(harness.OPSCOPE))
    before = save(tmp_path / "before.json", pytorch_events(8, lambda step: 40 + step % 2))
    after = save(tmp_path / "after.json", pytorch_events(8, lambda step: 100, lambda step: 300))
    results = [opscope.load(before, after), opscope.load(after, before)]
    page = browser.new_context(offline=True).new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.set_content("<h2>Notes</h2>" + "".join(result._repr_html_() for result in results))
    for frame, result in zip(page.frames[1:], results, strict=True):
        assert frame.inner_text("h2") in str(result)
        assert frame.locator(".operators tbody tr").count() >= len(result.operators) > 1
    assert page.locator("h2").all_inner_texts() == ["Notes"]
    assert faults == []
