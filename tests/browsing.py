"""A real browser that can reach nothing but the page under test."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def launch_chromium():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-quic"]
        )


@contextmanager
def open_offline_page(browser, allowed="file:"):
    """A page whose script errors, and requests to anywhere else, fail the test."""
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.route(
        lambda url: not url.startswith(allowed), lambda route: (problems.append(route.request.url), route.abort())
    )
    yield page
    page.close()
    assert not problems


def measure_lowest_contrast(page):
    """Return the lowest WCAG contrast ratio of any visible text on `page` against its background."""
    return page.evaluate(
        """() => {
          const getLuminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((channel) => channel / 255)
            .map((channel) => (channel <= 0.04045 ? channel / 12.92 : ((channel + 0.055) / 1.055) ** 2.4))
            .reduce((sum, channel, index) => sum + channel * [0.2126, 0.7152, 0.0722][index], 0.05);
          const getBackground = (node) => (!node ? "255 255 255" :
            ((colour) => (colour === "rgba(0, 0, 0, 0)" ? getBackground(node.parentElement) : colour))(getComputedStyle(node).backgroundColor));
          const shown = [...document.querySelectorAll("main *")]
            .filter((node) => node.checkVisibility() && [...node.childNodes].some((child) => child.data?.trim()));
          const ratios = shown.map((node) => getLuminance(getComputedStyle(node).color) / getLuminance(getBackground(node)));
          return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
        }"""
    )
