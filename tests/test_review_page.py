"""`defnet review`, in real browsers."""
# ruff: noqa: F811

import shutil

import pytest
from reviewing import (  # noqa: F401
    BROKEN,
    MARKUP,
    OUT,
    Page,
    corrections,
    counted,
    drawn,
    folder,
    measured,
    middle,
    review,
    stretch,
    value,
)
from selenium.webdriver import ActionChains, Keys
from support import defnet, rows, wait_for

# Answers come as late as through a distant SSH tunnel.
SLOW = """
import time
from defnet_deploy.reviewing.session import ReviewSession
edit = ReviewSession.edit
ReviewSession.edit = lambda *arguments: time.sleep(0.7) or edit(*arguments)
"""


@pytest.mark.parametrize("name", ["browser", "firefox"])
def test_a_grader_works_through_the_cohort_in_a_browser(name, review, request):
    server, browser = review(), request.getfixturevalue(name)
    page = Page(browser, server.link)
    assert (page.text("name"), page.text("progress-text")) == (BROKEN, "0 of 3 reviewed")
    assert "Not an image" in page.text("notice")
    page.press("x")
    page.press(MARKUP, Keys.ENTER)
    wait_for(lambda: page.text("name") == "a.jpg")
    assert f"Excluded: {MARKUP}" in page.text("queue")

    first, calibres, (_, _, blue) = server.view(), page.text("calibres"), page.colours()
    page.press("2")
    assert page.colours()[2] < blue - 1
    page.press("2b")
    assert page.colours()[2] != pytest.approx(blue, abs=1)
    page.press("0")
    page.drag(first, middle(stretch(first, counted(first, "artery"))))
    assert "Corrected: arteries, veins" in page.text("marks")
    assert page.text("calibres") != calibres
    page.press("z")
    assert page.text("calibres") == calibres

    x, y, radius = first["figure"]["disc"]
    page.press("d")
    page.drag(first, (x, y), (x + 20, y))
    page.drag(first, (x + 20 + radius, y), (x + 10 + radius, y))
    assert server.view()["figure"]["disc"] == pytest.approx([x + 20, y, radius - 10], abs=2.5)
    page.press("f")
    page.drag(first, (450, 420))
    page.press("r")
    assert server.view()["figure"]["fovea"] == pytest.approx([450, 420], abs=2)
    assert "Corrected: disc, fovea, eye" in page.text("marks")

    server.edit(server.view(), "eye", eye="left")  # as another tab would
    page.press(Keys.ENTER)
    assert page.text("alert").startswith("Not saved: this photo was changed elsewhere")
    page.press("m")
    assert page.text("calibres") == calibres
    page.press(Keys.ENTER)
    assert (page.text("name"), page.text("progress-text")) == ("b.jpg", "2 of 3 reviewed")

    browser.refresh()
    page.wait()
    assert (page.text("name"), page.text("queue"), browser.title) == ("b.jpg", "b.jpg", "defnet review")
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert all(address.startswith(f"http://localhost:{server.port}/") for address in loaded)
    if name == "browser":  # Firefox's driver keeps no log.
        assert [line for line in browser.get_log("browser") if "status of 409" not in line["message"]] == []
    server.stop()
    page.press(Keys.ENTER)
    assert "does not answer" in page.text("alert")
    assert [row["reviewed"] for row in rows().values()] == ["yes", "yes", ""]


def test_the_open_page_follows_added_and_withdrawn_photos(review, browser):
    server = review()
    page = Page(browser, server.link)
    shutil.copy("photos/b.jpg", "photos/copy.jpg")
    defnet("segment", "photos/copy.jpg", "--pixel-size", "disc")
    defnet("withdraw", OUT, "a.jpg")
    page.press(Keys.RIGHT)
    assert page.text("name") == "b.jpg"
    wait_for(lambda: "copy.jpg" in page.text("queue"), seconds=10)
    assert "Identical to copy.jpg" in page.text("marks")
    page.press(Keys.RIGHT)
    assert "Identical to b.jpg" in page.text("marks")
    assert "µm" in page.text("calibres")
    assert "estimated" in page.text("scale")
    page.press(Keys.LEFT, Keys.LEFT)
    assert page.text("name") == BROKEN
    assert "copy.jpg" in server.names()


def test_quick_input_is_applied_in_order_to_what_the_grader_saw(review, browser):
    server = review(prelude=SLOW)
    page, first = Page(browser, server.link), server.view()
    ActionChains(browser).send_keys("/a.jp", Keys.ENTER, Keys.ENTER).perform()
    wait_for(lambda: page.text("name") == "a.jpg")
    page.wait()
    assert page.text("progress-text") == "0 of 3 reviewed"

    x, y, _ = first["figure"]["disc"]
    clicked = [counted(first, kind) for kind in ("artery", "vein")]
    for number in clicked:
        page.drag(first, middle(stretch(first, number)), waits=False)
    ActionChains(browser).send_keys("d").perform()
    for start in (0, 15):
        page.drag(first, (x + start, y), (x + start + 15, y), waits=False)
    page.drag(first, (x + 30, y), (x + 31, y), waits=False)  # a slip
    page.press(Keys.ENTER, Keys.ENTER)
    view = server.view()
    assert [view["figure"]["vessels"][number]["kind"] for number in clicked] == ["vein", "artery"]
    assert view["figure"]["disc"][:2] == pytest.approx([x + 30, y], abs=3)
    assert (len(view["history"]), view["entry"]["reviewed"], page.text("status")) == (5, True, "✓ Last edit saved")


def test_quick_input_toggles_back_and_never_reaches_a_photo_that_is_being_left(review, browser):
    server = review(prelude=SLOW)
    page, first = Page(browser, server.link), server.view()
    page.press(Keys.RIGHT)
    for _ in range(2):
        page.drag(first, middle(stretch(first, counted(first, "artery"))), waits=False)
    page.press("qqrr")
    view = server.view()
    assert (len(view["history"]), view["corrections"], view["values"]) == (6, [], first["values"])

    page.press("w")
    page.drag(first, (380, 300))
    page.press(Keys.ENTER)
    assert (page.text("name"), "class" in page.text("alert")) == ("a.jpg", True)
    page.press("sq", Keys.ENTER, "mx")
    assert (page.text("name"), page.text("exclusion")) == ("b.jpg", "")
    assert (server.view()["corrections"], server.view("b.jpg")["history"]) == (["quality"], [])
    page.press("x")
    assert "b.jpg" in page.text("exclusion")


def test_a_photo_that_was_out_of_reach_is_shown_before_it_can_be_accepted(review, browser):
    page = Page(browser, review().link)
    shutil.move("photos/a.jpg", "away.jpg")
    browser.refresh()
    page.wait()
    page.press(Keys.RIGHT)
    assert "cannot be shown" in page.text("notice")
    shutil.move("away.jpg", "photos/a.jpg")
    page.press(Keys.ENTER)
    assert (page.text("name"), page.text("notice"), page.text("marks")) == ("a.jpg", "", "Not reviewed")


def test_a_vessel_is_drawn_undone_and_redone_on_any_keyboard(review, browser):
    server = review()
    page, first = Page(browser, server.link), server.view()
    page.press(Keys.RIGHT)

    def press(key, code, **more):
        browser.execute_script(
            "document.body.dispatchEvent(new KeyboardEvent('keydown', {...arguments[0], bubbles: true}))",
            {"key": key, "code": code, **more},
        )
        page.wait()

    press("\u0446", "KeyW")
    for place in ((380, 300), (420, 290), (470, 300)):
        page.drag(first, place)
    press("\u0444", "KeyA")
    counts = [len(server.view()["figure"]["vessels"])]
    for shift in (False, True):
        press("z", "KeyW", ctrlKey=True, shiftKey=shift)  # as on AZERTY
        counts.append(len(server.view()["figure"]["vessels"]))
    assert [count - len(first["figure"]["vessels"]) for count in counts] == [1, 0, 1]

    press(",", "KeyM")  # AZERTY's comma lies where M would take the vessel back.
    assert "Corrected" in page.text("marks")

    page.press("s")
    for key, code in (("&", "Digit1"), ("\xe9", "Digit2")):
        press(key, code)
    assert browser.find_element("css selector", "[data-layer=vein]").get_attribute("aria-pressed") == "false"
    page.drag(first, middle(stretch(first, vein := counted(first, "vein"))))
    assert server.view()["figure"]["vessels"][vein]["kind"] == "artery"
