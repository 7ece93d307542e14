"""The report in headless Chromium. Most tests share one page, which is reset before each."""

import io
import itertools
import shutil
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from PIL import Image, ImageColor
from samples import generate_blobs, generate_three_blobs

from saddlecut import GraphSpectral, SaddleCut
from saddlecut.report import build_report

DESKTOP = {"width": 1300, "height": 900}
MARKUP = '</script><!--<img src="x.png" onerror="window.ran=1">$$x$$ @row {{ 1 }} &amp;'

# Three large clusters and a tiny one, with enough long columns to fill every table.
X, LABELS = generate_blobs([[20, 20], [34, 20], [20, 60], [50, 45]], [200, 150, 100, 10])
X[LABELS == 3] = [50, 45] + (X[LABELS == 3] - [50, 45]) / 10
CLUSTER_IDS = [7, 12, 3, 40]
TOPICS = np.array(["exchange rate", "lost card", "monthly bill", "password reset"])
TABLE = {
    "customerID": [f"7590-VHVEG-{row}" for row in range(len(X))],
    "payment_method_at_last_renewal": np.array(["Bank transfer (automatic)", "Electronic check"])[LABELS % 2],
    "TotalChargesIncludingTax": 1e5 * X[:, 0] + 0.5,
    "od280/od315_of_diluted_wines": X[:, 1] / 1e4,
    "TechSupport": np.where(LABELS == 0, "No", "Yes"),
    "message": [f"I've said we didn't get the {topic}, did we? Ref {row}" for row, topic in enumerate(TOPICS[LABELS])],
}

GET_SCREEN_POSITIONS = """() => {
    const view = Bokeh.index.roots[0];
    const {x, y} = Bokeh.documents[0].get_model_by_name("rows").data;
    const box = view.el.getBoundingClientRect();
    return Array.from(x, (_, row) =>
        [box.x + view.frame.x_scale.compute(x[row]), box.y + view.frame.y_scale.compute(y[row])]);
}"""
GET_BOXES = "elements => elements.map(element => element.getBoundingClientRect().toJSON())"
GET_MAP_RANGE = "[Bokeh.index.roots[0].model.y_range.start, Bokeh.index.roots[0].model.y_range.end]"
# Returns each visible text that extends horizontally beyond its cell, its card or panel, or the page.
FIND_CUT_TEXT = """() => {
    const cutTexts = [];
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode;
        if (!node.parentElement.checkVisibility({visibilityProperty: true})) continue;
        const range = document.createRange();
        range.selectNode(node);
        const box = range.getBoundingClientRect();
        for (const selector of ["td, th, .features span", ".table-container", ".card, .panel", "body"]) {
            const limit = node.parentElement.closest(selector)?.getBoundingClientRect();
            const isOutside = limit && box.width && (box.left < limit.left - 1 || box.right > limit.right + 1);
            if (isOutside || node.data.includes("…")) cutTexts.push(node.data);
        }
    }
    if (document.documentElement.scrollWidth > innerWidth) cutTexts.push("the page");
    return cutTexts;
}"""


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if executable is None:
        pytest.skip("the report is tested in Chromium, and there is none on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def load_page(browser, path, html, **options):
    """Open `html` from a file. Fail if the page logs a warning or an error, or requests any other resource."""
    page = browser.new_page(**{"viewport": DESKTOP} | options)
    errors = []
    page.on("console", lambda message: message.type in ("warning", "error") and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or errors.append(request.url))
    path.write_text(html, encoding="utf-8")
    page.goto(path.as_uri())
    page.frames[-1].wait_for_selector("body[data-ready]")
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def open_page(browser, tmp_path):
    with ExitStack() as stack:
        yield lambda html, **options: stack.enter_context(load_page(browser, tmp_path / "page.html", html, **options))


@pytest.fixture(scope="module")
def model():
    model = SaddleCut(4).fit(X)
    assert np.array_equal(model.labels_, LABELS)
    model.cluster_ids_ = np.array(CLUSTER_IDS)
    return model


@pytest.fixture(scope="module")
def report(model):
    return build_report(model, X, columns=["income", "spending"], table=TABLE)


@pytest.fixture(scope="module")
def shared_page(browser, report, tmp_path_factory):
    with load_page(browser, tmp_path_factory.mktemp("report") / "page.html", report.html) as page:
        yield page


@pytest.fixture
def page(shared_page):
    shared_page.emulate_media(media="screen")
    shared_page.set_viewport_size(DESKTOP)
    shared_page.select_option("#color-column", "")
    shared_page.keyboard.press("Escape")
    shared_page.evaluate("document.getElementById('reset-level').click(); scrollTo(0, 0)")
    wait_for_repaint(shared_page)
    return shared_page


def wait_for_repaint(frame):
    for _ in range(2):
        frame.evaluate("new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
        frame.evaluate("Promise.all(Bokeh.index.roots.map(view => view.ready))")


def find_map_colors(frame, colors):
    """Return the subset of `colors` that the map's canvas shows."""
    wait_for_repaint(frame)
    screenshot = frame.locator("#map").screenshot(style=".overlay { display: none }")
    pixels = np.asarray(Image.open(io.BytesIO(screenshot)).convert("RGB"), int)
    return {color for color in colors if (np.abs(pixels - ImageColor.getrgb(color)).max(axis=2) < 12).sum() > 20}


def get_card_colors(frame):
    return frame.locator("article").evaluate_all("cards => cards.map(card => card.style.getPropertyValue('--color'))")


def get_selected_ids(page):
    return page.locator("article.selected .cluster-tag").all_text_contents()


def read_table(locator):
    rows = locator.locator("tr").evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")
    return dict(zip(rows[0], zip(*rows[1:], strict=True), strict=True))


def count_overlaps(boxes):
    return sum(
        first["left"] < second["right"]
        and second["left"] < first["right"]
        and first["top"] < second["bottom"]
        and second["top"] < first["bottom"]
        for first, second in itertools.combinations(boxes, 2)
    )


def assert_slider_recolors_map(frame, fitted_count):
    fitted_colors = get_card_colors(frame)
    assert len(fitted_colors) == len(find_map_colors(frame, fitted_colors)) == fitted_count
    frame.locator("#ticks").get_by_text("2", exact=True).click()
    assert frame.locator("#cluster-count").inner_text() == "2 clusters"
    assert len(get_card_colors(frame)) == 2
    assert find_map_colors(frame, fitted_colors) == set(get_card_colors(frame))
    frame.get_by_text(f"back to the fitted {fitted_count}").click()
    assert find_map_colors(frame, fitted_colors) == set(fitted_colors)


def test_slider_label_click_recolors_the_map(page):
    assert_slider_recolors_map(page, 4)


def test_page_works_in_a_notebook_iframe(open_page, report):
    assert_slider_recolors_map(open_page(f'<meta charset="utf-8">{report._repr_html_()}').frames[-1], 4)


def test_cards_show_cluster_ids_names_and_keywords(page):
    assert page.locator("article .cluster-tag").all_text_contents() == list(map(str, CLUSTER_IDS))
    assert page.locator("#map .badge").all_text_contents() == list(map(str, CLUSTER_IDS))
    assert page.locator("article b").nth(1).inner_text() == "high income, low spending"
    assert page.locator(".keywords span").all_text_contents() == [f"{topic} 100%" for topic in TOPICS]


def test_comparison_table_has_true_medians_and_sorts(page):
    table = read_table(page.locator("#comparison"))
    assert table["rows"] == ("200", "150", "100", "10", "460")
    medians = [np.median(X[label == LABELS, 0]) for label in range(4)] + [np.median(X[:, 0])]
    assert list(map(float, table["income"])) == pytest.approx(medians, abs=0.051)
    page.locator("#comparison th", has_text="income").click()
    assert read_table(page.locator("#comparison"))["rows"][:2] == ("10", "150")
    page.locator("#comparison th", has_text="cluster").click()
    page.locator("#comparison tbody tr").nth(2).click()
    assert get_selected_ids(page) == ["3"]


def test_card_shows_the_mean_of_the_middle_values_and_a_star_that_agrees_with_it(open_page):
    X_2d, labels = generate_three_blobs()
    model = SaddleCut(3).fit(X_2d)
    prices = np.where(labels == 0, 100 + 10 * (np.arange(450) % 2), 5.0)
    plans = np.where(labels == 0, "gold", "basic")
    # The density peak contradicts its cluster in both columns. Two changes keep the median between 100 and 110.
    prices[model.exemplars_[0]] = 1
    prices[np.flatnonzero(prices == 100)[0]] += 10 * (model.exemplars_[0] % 2)
    plans[model.exemplars_[0]] = "basic"
    card = open_page(build_report(model, X_2d, values={"price": prices, "plan": plans}).html).locator("article").first
    assert card.locator(".feature", has_text="price").locator(".cluster-value").inner_text() == "105"
    examples = read_table(card)
    assert examples["row"][0].endswith("★")
    assert examples["plan"][0] == "gold"
    assert float(examples["price"][0]) >= 100


def test_map_can_be_colored_by_a_category_and_by_a_number(page):
    cluster_colors = get_card_colors(page)
    assert page.locator("#color-column option").count() == 7  # all but the identifier and the text
    page.select_option("#color-column", label="TechSupport")
    assert page.locator("#legend > span").all_text_contents() == ["No", "Yes"]
    assert find_map_colors(page, cluster_colors) == set(cluster_colors[:2])
    page.select_option("#color-column", label="spending")
    colors = page.evaluate("Bokeh.documents[0].get_model_by_name('rows').data.color")
    brightness = [sum(ImageColor.getrgb(color)) for color in colors]
    assert np.corrcoef(brightness, X[:, 1])[0, 1] < -0.99
    assert find_map_colors(page, cluster_colors) == set()


@pytest.mark.parametrize(
    ("query", "expected_labels"),
    [("High inc, low spend", [1]), ("passw", [3]), ("12", [1]), ("no tech support", [0]), ("zebra", [])],
)
def test_search_filters_cards_table_and_map(page, query, expected_labels):
    colors = get_card_colors(page)
    page.fill("#search", query)
    expected_ids = [str(CLUSTER_IDS[label]) for label in expected_labels]
    assert page.locator("article:visible .cluster-tag").all_text_contents() == expected_ids
    assert page.locator("#comparison tr:visible .cluster-tag").all_text_contents() == expected_ids
    assert find_map_colors(page, colors) == {colors[label] for label in expected_labels}


@pytest.mark.parametrize("use_escape", [False, True])
def test_show_all_clears_the_selection_and_the_search(page, use_escape):
    colors = get_card_colors(page)
    page.fill("#search", "card")
    page.locator("article:visible .features").click()
    assert get_selected_ids(page) == ["12"]
    if use_escape:
        page.keyboard.press("Escape")
    else:
        page.get_by_role("button", name="Show all").click()
    assert get_selected_ids(page) == []
    assert page.locator("article:visible").count() == 4
    assert find_map_colors(page, colors) == set(colors)


def test_show_all_stays_in_view_after_scrolling(page):
    page.locator("footer").scroll_into_view_if_needed()
    assert 0 <= page.locator("#show-all").bounding_box()["y"] < 50


def test_click_on_a_point_selects_its_cluster_and_on_the_background_clears_it(page):
    colors = get_card_colors(page)
    positions = np.array(page.evaluate(GET_SCREEN_POSITIONS))
    page.mouse.click(*positions[X[:, 1].argmin()])
    assert find_map_colors(page, colors) == {colors[LABELS[X[:, 1].argmin()]]}
    positions = np.array(page.evaluate(GET_SCREEN_POSITIONS))
    page.mouse.click(*(positions[0] + positions[449]) / 2)
    assert get_selected_ids(page) == []


def test_badges_are_clickable_and_do_not_hide_a_small_cluster(page):
    x, y = np.array(page.evaluate(GET_SCREEN_POSITIONS))[LABELS == 3].T
    for box in page.locator("#map .badge").evaluate_all(GET_BOXES):
        assert not ((box["left"] < x) & (x < box["right"]) & (box["top"] < y) & (y < box["bottom"])).any()
    for plot, cluster_id in itertools.product(["#map", "#decision"], CLUSTER_IDS):
        page.locator(f"{plot} .badge").get_by_text(str(cluster_id), exact=True).click(position={"x": 4, "y": 9})
        assert get_selected_ids(page) == [str(cluster_id)]
        page.keyboard.press("Escape")


def test_outlier_table_follows_the_slider(page, model):
    table = read_table(page.locator("#outliers"))
    rows = list(map(int, table["row"]))
    assert list(map(int, table["cluster"])) == model.cluster_ids_[LABELS[rows]].tolist()
    page.locator("#slider").press("End")
    labels = model.cut(page.locator("article").count())
    assert list(map(int, read_table(page.locator("#outliers"))["cluster"])) == labels[rows].tolist()


@pytest.mark.parametrize("width", [320, 375, 430, 768, 900, 1024, 1440])
def test_no_text_is_cut_at_any_width(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    wait_for_repaint(page)
    assert page.evaluate(FIND_CUT_TEXT) == []


def test_nothing_is_clipped_in_print(page):
    page.locator("#slider").press("End")  # so many cards scroll in a box on screen
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})  # A4 with margins of 1 cm
    wait_for_repaint(page)
    assert page.evaluate(FIND_CUT_TEXT) == []
    assert page.locator("#comparison thead").is_visible()
    assert page.locator("#cards").evaluate("cards => cards.scrollHeight <= cards.clientHeight + 1")


def test_touch_swipe_on_a_plot_scrolls_the_page_and_a_tap_selects(open_page, report):
    page = open_page(report.html, viewport={"width": 375, "height": 700}, has_touch=True, is_mobile=True)
    initial_range = page.evaluate(GET_MAP_RANGE)
    x, y = page.evaluate(GET_SCREEN_POSITIONS)[449]
    page.touchscreen.tap(x, y)
    assert get_selected_ids(page) == ["3"]
    session = page.context.new_cdp_session(page)
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x + 60, "y": y + 150}]})
    for offset in range(135, -1, -15):
        session.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": x + 60, "y": y + offset}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("() => scrollY > 100")
    assert page.evaluate(GET_MAP_RANGE) == initial_range


def test_hundreds_of_clusters_have_no_overlapping_slider_labels_or_badges(open_page):
    grid, _ = generate_blobs(20 * np.indices((26, 20)).reshape(2, -1).T, 8)
    page = open_page(build_report(SaddleCut(520).fit(grid), grid).html)
    assert page.locator("article").count() == 500
    for width in 1024, 320:
        page.set_viewport_size({"width": width, "height": 800})
        wait_for_repaint(page)
        assert page.locator("#ticks .current").is_visible()
        for selector in "#ticks button:visible", "#map .badge":
            boxes = page.locator(selector).evaluate_all(GET_BOXES)
            assert len(boxes) > 4
            assert count_overlaps(boxes) == 0


def test_geographic_map_has_longitude_on_x_and_keeps_a_cluster_across_the_date_line(open_page):
    coordinates, _ = generate_blobs([[-18, 180], [35, 140]], 100, 2)
    values = {"lat": coordinates[:, 0], "lon": (coordinates[:, 1] + 180) % 360 - 180}
    page = open_page(build_report(SaddleCut(2).fit(coordinates), coordinates, values=values).html)
    x, y = np.array(page.evaluate(GET_SCREEN_POSITIONS)).T
    assert np.corrcoef(x, coordinates[:, 1])[0, 1] > 0.999
    assert np.corrcoef(y, coordinates[:, 0])[0, 1] < -0.999
    assert page.evaluate("Bokeh.index.roots[0].model.below[0].formatter.doFormat([150, 195])") == ["150°E", "165°W"]


def test_user_text_is_not_interpreted_as_markup(open_page):
    table = {MARKUP[9:]: [MARKUP] * 200 + ["plain"] * 260}
    texts = {"title": MARKUP, "notes": [MARKUP], "row_numbers": [MARKUP[13:]] * 460, "positions_name": MARKUP}
    report = build_report(SaddleCut(4).fit(X), X, columns=["$$x$$", MARKUP], table=table, **texts)
    page = open_page(report.html)
    assert page.title() == page.locator("h1").inner_text() == page.locator("dd").first.inner_text() == MARKUP
    assert page.locator("article td", has_text=MARKUP).count() == 3
    page.select_option("#color-column", label=MARKUP[9:])
    assert MARKUP in page.locator("#legend").inner_text()
    wait_for_repaint(page)
    page.mouse.move(*page.evaluate(GET_SCREEN_POSITIONS)[X[:200, 0].argmin()])
    assert MARKUP in page.locator(".bk-tooltip-content", has_text="cluster").inner_text()
    assert page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None


def test_mnist_page_is_small_and_shows_thumbnails(open_page, load_shared_set):
    digits = load_shared_set("large/mnist")[0].astype(np.uint8)
    html = build_report(SaddleCut(10).fit(digits), digits).html
    assert len(html.encode()) < 10e6
    page = open_page(html)
    assert_slider_recolors_map(page, 10)
    assert page.locator("article img").first.evaluate("image => image.naturalWidth") == 28


@pytest.mark.parametrize(
    ("estimator", "rows", "card_count"),
    [
        (SaddleCut(), [[1.0, 2.0]], 1),
        (SaddleCut(2), X[:, 1:], 2),
        (SaddleCut(4, noise=True), np.r_[X, [[60, 90]]], 5),
        (GraphSpectral(3), generate_blobs(12 * np.eye(5)[:3], 60)[0], 3),
    ],
    ids=["one row", "one column", "noise", "no slider"],
)
def test_edge_cases_are_drawn(open_page, estimator, rows, card_count):
    page = open_page(build_report(estimator.fit(rows), rows).html)
    assert page.locator("article").count() == card_count
    assert page.locator("#map canvas").first.is_visible()
    assert page.locator("#decision canvas").first.is_visible()
