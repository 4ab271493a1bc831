"""Debian's Firefox and WebKitGTK, through WebDriver. Playwright drives only its own builds of them."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver

from tests.support.services import find_program, free_port
from tests.support.site import ROOT

FINE_POINTER_THAT_HOVERS = 6


@contextmanager
def firefox(folder):
    options = webdriver.FirefoxOptions()
    options.binary_location = find_program("firefox-esr")
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    # Headless, it would report no mouse and get the styles for touch screens.
    for name in ("ui.primaryPointerCapabilities", "ui.allPointerCapabilities"):
        options.set_preference(name, FINE_POINTER_THAT_HOVERS)
    driver = find_program("geckodriver", ROOT / ".tools/geckodriver/bin")
    service = webdriver.FirefoxService(driver, free_port(), env=_at_home_in(folder))
    with webdriver.Firefox(options, service) as browser:
        yield browser


@contextmanager
def webkit(folder):
    options = webdriver.WebKitGTKOptions()
    options.binary_location = find_program("MiniBrowser", *Path("/usr/lib").glob("*/webkit2gtk-4.1"))
    options.add_argument("--automation")
    driver = find_program("WebKitWebDriver")
    with _virtual_screen() as display:
        environment = _at_home_in(folder) | {"DISPLAY": display, "GDK_BACKEND": "x11"}
        service = webdriver.WebKitGTKService(driver, free_port(), env=environment)
        with webdriver.WebKitGTK(options, service) as browser:
            yield browser


def _at_home_in(folder):
    return os.environ | {"HOME": os.fspath(folder)}


@contextmanager
def _virtual_screen():
    command = [find_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        try:
            yield f":{int(screen.stdout.readline())}"
        finally:
            screen.terminate()
