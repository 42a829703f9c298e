"""What a reader does and sees in a report that is open in Chromium."""

from pathlib import Path

_CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


def table(page, name):
    head, *rows = page.eval_on_selector_all(f"#table-{name} .scroll tr", _CELLS)
    return [dict(zip(head, row, strict=True)) for row in rows]


def number(cell):
    return float(cell.replace("−", "-"))


def listed(page):
    return page.eval_on_selector_all("#browser-rows li", "items => items.map(i => +i.dataset.row)")


def found(page):
    page.locator("#browser-count", has_not_text="Loading").wait_for()
    text = page.inner_text("#browser-count")
    return 0 if text.startswith("No pair") else int(text.split()[4].replace(",", ""))


def choose_set(page, on, rows):
    page.select_option("#browser-set", label=on)
    page.locator("#browser-count", has_text=f"of {rows:,} pairs").wait_for()


def control(page, title):
    return page.locator("#browser").get_by_label(title, exact=True)


def choose(page, title, value):
    control(page, title).select_option(value=value)


def every_page(page):
    rows = listed(page)
    while page.is_enabled("#browser-next"):
        page.click("#browser-next")
        rows += listed(page)
    return rows


def in_view(page, selector):
    """Whether the element's middle is on the screen, with nothing over it."""
    return page.locator(selector).first.evaluate(
        """element => {
            const box = element.getBoundingClientRect();
            return element.contains(
                document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
        }"""
    )


def saved(page, block, format):
    """The file that the block's button gives when it is pressed by keyboard."""
    page.wait_for_timeout(110)  # Chromium drops a page's eleventh download within a second
    with page.expect_download() as started:
        page.locator(f"{block} button", has_text=format).press("Enter")
    path = Path(started.value.path())
    return path.rename(path.with_name(f"{path.name}-{started.value.suggested_filename}"))


def cut_labels(page):
    """Texts that leave their drawing, in the wide font that stands in for Arial on Linux."""
    return page.evaluate(
        """() => [...document.querySelectorAll("svg text")].filter(text => {
            text.style.fontFamily = "DejaVu Sans, Verdana";
            const own = text.getBoundingClientRect();
            const whole = text.ownerSVGElement.getBoundingClientRect();
            return own.left < whole.left - 0.5 || own.right > whole.right + 0.5
                || own.top < whole.top - 0.5 || own.bottom > whole.bottom + 0.5;
        }).map(text => text.textContent)"""
    )


def cut_in_print(page):
    """What is wider than A4 less its margins."""
    page.set_viewport_size({"width": 688, "height": 900})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    return page.evaluate(
        """() => [...document.querySelectorAll("table, .panel, p, li")]
            .filter(each => each.getBoundingClientRect().right > 688.5)
            .map(each => each.closest("[id]").id)"""
    )
