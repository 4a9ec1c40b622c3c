"""The site in Chromium, at the sizes of a desktop and of a small phone, and in Firefox."""

import csv
import json
import os
import re
import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from evalharness.results.paired import paired_difference
from tests.conftest import skip_outside_ci
from tests.core.test_evaluate import RIGHT, TASKS, evaluate
from tests.core.test_report import report, write_named
from tests.judging import write_samples
from tests.results import write_run

pytestmark = pytest.mark.long

MARKUP = "</script><img src=x onerror=alert(1)><!--<script>"
LONG_NAME = "long" * 20
LONG_VALUE = str(list(range(1000)))
SCREENS = {
    "desktop": {"viewport": {"width": 1200, "height": 800}},
    "phone": {"viewport": {"width": 320, "height": 640}, "has_touch": True},
}
# Text that sticks out of the screen or of its own box, or is only in a tooltip. The grid scrolls.
CUT_OFF = """[...document.querySelectorAll("body *")].filter((node) => {
  const box = node.getBoundingClientRect();
  if (node.matches("[title], title")) return true;
  if (!box.width || node.matches("#tasks .scroller, .grid, .grid :not(.label), select, svg *"))
    return false;
  const overflows = node.clientWidth && node.scrollWidth > node.clientWidth + 1;
  return box.right > innerWidth || (overflows && !node.matches(".track"));
}).map((node) => node.outerHTML.slice(0, 100))"""


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not program:
        skip_outside_ci("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(params=["chromium", "firefox"])
def any_browser(request, tmp_path):
    """Its ways to open an address and to run a script. Playwright cannot drive a stock Firefox."""
    if request.param == "chromium":
        page = request.getfixturevalue("browser").new_page()
        yield page.goto, page.evaluate
        return
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        skip_outside_ci("needs Firefox")
    from marionette_driver.marionette import Marionette

    firefox = Marionette(
        bin=os.path.realpath(program), headless=True, gecko_log=str(tmp_path / "log")
    )
    firefox.start_session()
    yield firefox.navigate, lambda code: firefox.execute_script(f"return {code}")
    firefox.cleanup()


@pytest.fixture(scope="module", params=SCREENS)
def tab(browser, request):
    return browser.new_context(offline=True, **SCREENS[request.param]).new_page()


@pytest.fixture
def page(tab):
    """It fails the test on a script's error, an alert, or a request for anything but a file."""
    mishaps, local = [], ("file:", "data:", "blob:")
    listeners = {
        "pageerror": lambda error: mishaps.append(error),
        "dialog": lambda dialog: mishaps.append(dialog.message) or dialog.dismiss(),
        "request": lambda r: r.url.startswith(local) or mishaps.append(r.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert mishaps == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """On Demo, `after` wins task 0 from `before`, and loses tasks 3 to 13."""
    folder = tmp_path_factory.mktemp("site")
    problems = {f"Demo/{n}": f"Problem {n} {MARKUP}" for n in range(20)}
    write_run(folder / "before.eval_results.json", [0] * 3 + [1] * 17, solution="the old one")
    passes = [1] + [0] * 13 + [1] * 6
    path = write_run(folder / "after.eval_results.json", passes, problems=problems)
    content = json.loads(path.read_text())
    for number in range(1, 14):
        failure = {"kind": "wrong answer", "call": "f((1, 2))", "actual": LONG_VALUE}
        content["eval"][f"Demo/{number}"][0] |= {"failure": failure, "reason": "it returned more"}
    content["eval"]["Demo/3"][0] |= {"solution": "", "failure": {"kind": "cut off"}}
    transcript = [{"role": "user", "content": "Do it"}, {"role": "assistant", "content": MARKUP}]
    content["eval"]["Demo/14"][0] |= {"extra": {"transcript": transcript}, "near_time_limit": True}
    content["eval"]["Demo/15"][0] |= {"files": {"a.py": "new"}, "diff": "-old\n+new\n"}
    path.write_text(json.dumps(content))
    for step, passed in ((100, 4), (200, 18), (1000, 9)):
        passes = [2] * passed + [0] * (20 - passed)
        name = f"={LONG_NAME}/step-{step}"
        write_named(folder / str(step), name, passes, samples=2, prefix=LONG_NAME, plus=False)
    return report(folder)


def visit(page, site, view=""):
    page.goto("about:blank")
    page.goto(f"{(site / 'index.html').as_uri()}#{view}")


def press(element):
    (element.tap if element.page.viewport_size["width"] == 320 else element.click)()


def part(page, title):
    heading = page.get_by_role("heading", name=title, exact=True)
    return page.locator("dialog .part").filter(has=heading).locator("pre")


def names(page):
    return [name.rpartition("-")[2] for name in page.locator("td .name").all_inner_texts()]


@pytest.mark.sampled(every=2)
def test_the_address_holds_the_view_and_the_download_holds_the_table(site, page):
    visit(page, site)
    expect(page.locator("#summary th")).to_have_text(["Model", LONG_NAME, "demo", "demo+"])
    expect(page.locator("#summary ol")).to_contain_text("Settings: 1 sample per task")
    assert page.evaluate(CUT_OFF) == []
    press(page.get_by_role("link", name=LONG_NAME, exact=True))
    assert names(page) == ["200", "1000", "100"]
    assert page.locator("#checkpoints circle").count() == 3
    press(page.get_by_role("button", name="Model"))
    assert names(page) == ["100", "200", "1000"]
    page.get_by_label("Filter models").fill("STEP-10")
    assert names(page) == ["100", "1000"]
    page.reload()
    assert names(page) == ["100", "1000"]
    expect(page.get_by_label("Filter models")).to_have_value("STEP-10")
    expect(page.locator("#failures li")).to_have_count(8)
    assert page.evaluate(CUT_OFF) == []

    with page.expect_download() as download:
        press(page.get_by_role("button", name="Download this table as CSV"))
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert [(row["model"], row["pass@1"]) for row in rows] == [
        (f"'={LONG_NAME}/step-100", "20.0"),
        (f"'={LONG_NAME}/step-1000", "45.0"),
    ]
    page.go_back()
    expect(page.locator("#summary")).to_be_visible()


def test_a_failure_is_reached_by_keyboard_and_back_closes_it(site, page):
    visit(page, site, "demo%2B")  # as earlier sites spelled it
    page.locator("#causes").get_by_role("link", name="after").press("Enter")
    expect(page.locator("#failures h3")).to_have_text("after has failures in 13 tasks")
    for key in ("Tab", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#failures h3")).to_have_text("after has failures in 12 tasks")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(part(page, "Problem")).to_have_text(f"Problem 1 {MARKUP}")
    expect(part(page, "Call")).to_have_text("f((1, 2))")
    expect(part(page, "Returned")).not_to_contain_text("999")
    press(page.locator("dialog").get_by_role("button", name="Show all"))
    expect(part(page, "Returned")).to_have_text(LONG_VALUE)
    assert page.evaluate(CUT_OFF) == []

    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator("#failures li a").first).to_be_focused()
    page.go_forward()
    expect(part(page, "Call")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("kind=wrong\\+answer$"))
    press(page.get_by_role("button", name="Show all 12"))
    expect(page.locator("#failures li")).to_have_count(12)


def test_a_shared_task_says_what_it_has_and_lacks(site, page):
    visit(page, site, "benchmark=demo%2B&task=Demo/3&of=after")
    dialog = page.locator("dialog")
    expect(dialog).to_contain_text("The program is empty.")
    dialog.get_by_label("Task").select_option("Demo/14")
    expect(part(page, "Message 2, from the assistant")).to_have_text(MARKUP)
    expect(dialog).to_contain_text("over half of a time limit")
    dialog.get_by_label("Task").select_option("Demo/15")
    expect(part(page, "Changes").locator(".passed")).to_have_text("+new")
    expect(part(page, "File a.py")).to_have_text("new")
    dialog.get_by_label("Task").select_option("Demo/0")
    dialog.get_by_label("Model").select_option("before")
    expect(dialog).to_contain_text("This run stores no reasons")
    press(page.get_by_role("button", name="Close"))
    expect(page).to_have_url(re.compile("#benchmark=demo%2B$"))

    visit(page, site, f"benchmark={LONG_NAME}&task={LONG_NAME}/0&of=%3D{LONG_NAME}/step-100")
    expect(dialog).to_contain_text("The problem is not stored")
    assert page.evaluate(CUT_OFF) == []
    visit(page, site, "benchmark=demo&task=gone&of=after")
    expect(dialog).to_contain_text("no such task or run")


def test_two_runs_are_compared_by_the_test_that_compare_makes(site, page):
    gap = paired_difference([0] * 3 + [1] * 17, [1] + [0] * 13 + [1] * 6)
    low, high = (f"{100 * end:.1f}" for end in gap.interval)
    visit(page, site, "benchmark=demo%2B&a=after&b=before")
    verdict = page.locator(".verdict")
    expect(verdict).to_contain_text(re.compile(f"B is better.*{high[1:]} to \\+{low[1:]};"))
    page.get_by_label("Run A").select_option("before")
    page.get_by_label("Run B").select_option("after")
    expect(verdict).to_contain_text(re.compile(f"B is worse.*-50.0 points.*{low} to {high};"))
    expect(verdict).to_contain_text(f"p = {gap.p_value:.2g}")
    expect(page.locator("#won b")).to_have_text(["Demo/0"])
    expect(page.locator("#lost h4")).to_have_text(["B: wrong answer (10)", "B: cut off (1)"])
    press(page.locator("#lost a").first)
    page.reload()
    expect(part(page, "Program")).to_have_text(["the old one", "pass"])
    assert page.evaluate(CUT_OFF) == []


def test_a_failed_load_can_be_tried_again(site, page):
    away = (site / "data").rename(site / "away")
    try:
        visit(page, site, "benchmark=demo%2B")
        expect(page.get_by_role("alert")).to_contain_text("Cannot load")
    finally:
        away.rename(site / "data")
    press(page.get_by_role("button", name="Try again"))
    expect(page.locator("#failures li b")).to_have_text(["Demo/0", "Demo/1", "Demo/2"])


@pytest.fixture(scope="module")
def judged_site(tmp_path_factory):
    """Its results lack the problems, as older ones do."""
    folder = tmp_path_factory.mktemp("judged")
    program = f"def {TASKS[1].entry_point}(*a):\n    raise ValueError({MARKUP!r})"
    rows = [RIGHT[0], {"task_id": "Starter/1", "solution": f"{MARKUP}\n```python\n{program}\n```"}]
    evaluate(write_samples(folder / "s.jsonl", rows), "--extract")
    results = folder / "s.eval_results.json"
    content = json.loads(results.read_text())
    results.write_text(json.dumps({key: content[key] for key in content if key != "problems"}))
    (folder / "entry.json").write_text(json.dumps({"name": MARKUP}))
    return report(folder, "--title", MARKUP + "$x")


def test_the_first_cell_is_a_failure_and_markup_stays_text(judged_site, page):
    visit(page, judged_site)
    expect(page.locator("h1")).to_have_text(MARKUP + "$x")
    expect(page.locator("td .name")).to_have_text(MARKUP)
    expect(page.locator("td .mark")).to_have_text("partial: 2 tasks")
    expect(page.locator("#causes .legend")).to_have_text("1 exception")
    strip = page.locator("#tasks svg")
    assert strip.bounding_box()["width"] >= 2 * 24
    strip.click(position={"x": 20, "y": 20})
    expect(part(page, "Problem")).to_have_text(TASKS[1].prompt)
    expect(part(page, "Reason")).to_contain_text(f"ValueError: {MARKUP}")
    arguments = ", ".join(map(repr, TASKS[1].suites["base"].inputs[0]))
    expect(part(page, "Call")).to_have_text(f"{TASKS[1].entry_point}({arguments})")
    expect(page.locator(".blamed")).to_contain_text(MARKUP)
    expect(part(page, "Raw answer")).to_contain_text(f"{MARKUP}\n```python")
    assert page.locator("img").count() == 0


@pytest.mark.sampled(every=2)
def test_fifty_models_fit_in_light_and_dark(tmp_path, page):
    for number in range(50):
        write_run(tmp_path / f"m-{number}.eval_results.json", [1] * number + [0] * (50 - number))
    visit(page, report(tmp_path))
    assert names(page) == list(map(str, reversed(range(50))))
    assert page.evaluate(CUT_OFF) == []
    backgrounds = set()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.sampled(every=2)
def test_the_view_survives_a_visitors_habits(site, page):
    visit(page, site, "benchmark=demo%2B&run=after")
    expect(page.locator("#failures h2")).to_be_in_viewport()
    page.get_by_role("button", name="Show all 13").click()
    (last := page.locator("#failures li a").last).scroll_into_view_if_needed()
    page.wait_for_function("history.state.scrolled === scrollY")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#failures li")).to_have_count(13)
    expect(last).to_be_in_viewport()

    last.dblclick(position={"x": 1, "y": 20})
    page.locator("dialog h2").first.hover()
    page.mouse.down()
    page.mouse.move(1, 1)
    page.mouse.up()
    expect(page.locator("dialog")).to_be_visible()
    page.get_by_label("Task", exact=True).last.press_sequentially("Demo/17", delay=30)
    expect(page.locator("dialog .bar h2")).to_have_text("Demo/17")
    page.mouse.click(1, 1)
    expect(page.locator("dialog")).to_be_hidden()

    page.get_by_label("Filter models").fill("before")
    expect(page.locator("#failures h3")).to_contain_text("before has failures")
    for label, start in (("Markdown", "| best rank"), ("LaTeX", "\\begin{tabular}")):
        with page.expect_download() as download:
            page.get_by_role("button", name=label).click()
        text = download.value.path().read_text()
        assert (text.startswith(start), "before" in text, "after" in text) == (True, True, False)
    with page.expect_download() as download:
        page.get_by_role("link", name="LaTeX").click()
    assert download.value.path().read_text() == (site / "summary.tex").read_text()
    for key in ("End", "ArrowLeft", "Enter"):
        page.locator("#tasks svg").press(key)
    expect(page.locator("dialog .bar h2")).to_have_text("Demo/18")

    visit(page, site, "benchmark=demo%2B&filter=step&run=gone")
    expect(page.locator("main")).to_have_text("Not run on this benchmark.")
    visit(page, site, "benchmark=demo%2B&run=gone")
    expect(page.locator("#failures")).to_contain_text("no run named gone")
    visit(page, site, f"benchmark={LONG_NAME}")
    expect(page.locator("td.rank").last).to_have_text("tied for 2 to 3")
    size = page.viewport_size
    page.set_viewport_size({"width": 500, "height": 320})
    expect(page.locator("#checkpoints svg")).to_have_attribute("viewBox", "0 0 450 260")
    page.set_viewport_size(size)


def test_the_best_model_on_the_shared_benchmark_leads(tmp_path, page):
    write_named(tmp_path / "a", "best", [1] * 9 + [0])
    write_named(tmp_path / "b", "busy", [1] * 2 + [0] * 8)
    write_named(tmp_path / "c", "busy", [1] * 10, prefix="Other")
    visit(page, report(tmp_path))
    assert names(page) == ["best", "busy"]


@pytest.fixture(scope="module")
def kinds_site(tmp_path_factory):
    """A real run of each kind, and what its page and its first task must show."""
    folder, task = tmp_path_factory.mktemp("kinds"), TASKS[0]
    long_answer = f"def {task.entry_point}(*a): return list(range(500))"
    evaluate(write_samples(folder / "long.jsonl", [{**RIGHT[0], "solution": long_answer}]))
    turns = {"max_turns": 2, "turn_solutions": ["", task.reference]}
    evaluate(write_samples(folder / "turns.jsonl", [{**RIGHT[0], **turns}]))
    (folder / "m.py").write_text("def size(results): return len(results[0].sample.solution)")
    evaluate(write_samples(folder / "metric.jsonl", RIGHT[:1]), "--metric", f"{folder}/m.py:size")
    patch = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-old\n+new\n"
    record = {"settings": {"agent": "mini-swe-agent 2"}}
    path = write_run(folder / "agent.eval_results.json", [0], solution=patch, run=record)
    content = json.loads(path.read_text())
    transcript = [{"role": "assistant", "tool_calls": [{"function": {"arguments": "ls -l"}}]}]
    content["eval"]["Demo/0"][0] |= {"extra": {"transcript": transcript}}
    path.write_text(json.dumps(content))
    return report(folder)


def test_each_kind_of_run_is_shown(kinds_site, any_browser):
    navigate, evaluate_script = any_browser

    def shows(view, *texts):
        navigate("about:blank")
        navigate(f"{(kinds_site / 'index.html').as_uri()}#{view}")
        deadline = time.monotonic() + 20
        while "Loading" in evaluate_script("document.body.innerText"):
            assert time.monotonic() < deadline
        evaluate_script('document.querySelector("dialog [aria-expanded]")?.click()')
        # Firefox's innerText lags behind what a click has just put into an open dialog.
        while missing := [t for t in texts if t not in evaluate_script("document.body.innerText")]:
            assert time.monotonic() < deadline, missing

    shows("benchmark=starter%2B", "after turn 1", "2 turns", "size")
    shows("benchmark=starter%2B&task=Starter/0&of=long", str(list(range(500))))
    shows("benchmark=demo%2B&task=Demo/0&of=agent", "mini-swe-agent 2", "Changes", "+new", "ls -l")
