"""Headless Chromium and Firefox, through Selenium. Neither can reach anything but loopback."""

import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException, TimeoutException
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.command import Command
from selenium.webdriver.support.ui import Select, WebDriverWait

DESKTOP, PHONE = (1280, 900), (390, 844)
_CHROMIUM_FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "fission.autostart": False,
    # With it each page gets a new browsing context, and a key or a script can go to the page that was just left.
    "fission.bfcacheInParent": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
_REPORT_VIOLATIONS = """() => document.addEventListener("securitypolicyviolation",
    (event) => console.error(`${event.violatedDirective} blocked ${event.blockedURI}`))"""


class Browser:
    """Elements are named by CSS selectors. `driver` is there for everything else."""

    def __init__(self, name):
        self.name = name
        self.driver = _chromium() if name == "chromium" else _firefox()
        self.errors = []
        """Uncaught errors, console messages, and what a page's policy blocked."""
        self.driver.script.add_javascript_error_handler(lambda entry: self.errors.append(entry.text))
        self.driver.script.add_console_message_handler(lambda entry: self.errors.append(entry.text))
        self.driver.script.pin(_REPORT_VIOLATIONS)
        self._size = self._scheme = None

    def close(self):
        self.driver.execute(Command.QUIT)  # `driver.quit` first waits ten seconds for Firefox to close a socket.
        self.driver.service.stop()

    def reset(self):
        self.driver.get("about:blank")
        if self.name == "chromium":  # Past 50 entries it drops those that no real click made, even the last but one.
            self.driver.execute_cdp_cmd("Page.resetNavigationHistory", {})
        self.resize(*DESKTOP)
        self.set_scheme("light")
        self.errors.clear()

    def open(self, url):
        self.driver.get(url)
        self.settle()
        return self

    def log_in(self, url, login):
        """The browser then sends USER:PASSWORD to that server by itself."""
        return self.open(url.replace("//", f"//{login}@", 1))

    def settle(self):
        self.until(lambda: self.run("return document.readyState == 'complete' && document.body?.ariaBusy != 'true'"))

    def until(self, condition):
        ignored = NoSuchElementException, StaleElementReferenceException
        return WebDriverWait(self.driver, 30, 0.02, ignored).until(lambda _: condition())

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector, text=""):
        """The first such element that is shown and has the text, once there is one."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .find((node) => node.checkVisibility() && node.textContent.includes(arguments[1]))"""
        try:
            return self.until(lambda: self.run(script, selector, text))
        except TimeoutException:
            pytest.fail(f"No {selector} has {text!r}. There are: {self.texts(selector)}. Errors: {self.errors}")

    def texts(self, selector):
        """Of the elements that are shown now, with their white space squeezed."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((node) => node.checkVisibility()).map((node) => node.innerText ?? node.textContent)"""
        return [" ".join(text.split()) for text in self.run(script, selector) or ()]  # None while it navigates.

    def expect(self, selector, *texts):
        """Wait until the elements that are shown have just these texts."""
        try:
            self.until(lambda: self.texts(selector) == list(texts))
        except TimeoutException:
            assert self.texts(selector) == list(texts), (self.texts(selector), self.driver.current_url, self.errors)

    def click(self, selector, text=""):
        """A person would first scroll it out from under a bar that stays at the top."""
        node = self.find(selector, text)
        self.run("arguments[0].scrollIntoView({block: 'nearest'})", node)
        node.click()

    def choose(self, name, label):
        Select(self.driver.find_element(By.NAME, name)).select_by_visible_text(label)

    def press(self, *keys):
        """Type into whatever has the focus. Selenium's `Keys` has Enter and the like."""
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def box(self, selector):
        """Where the element is in the window."""
        return self.run("return arguments[0].getBoundingClientRect().toJSON()", self.find(selector))

    def fits(self):
        """Whether the page needs no scrolling sideways."""
        return self.run("return document.documentElement.scrollWidth <= innerWidth")

    def resize(self, width, height):
        if self._size != (width, height):
            self._size, window = (width, height), self.driver.current_window_handle
            self.driver.browsing_context.set_viewport(context=window, viewport={"width": width, "height": height})

    def set_scheme(self, scheme):
        """ "light" or "dark"."""
        if scheme == self._scheme:
            return
        self._scheme = scheme
        if self.name == "chromium":
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
            return
        with self.driver.context(self.driver.CONTEXT_CHROME):
            name = "layout.css.prefers-color-scheme.content-override"
            self.run("Services.prefs.setIntPref(...arguments)", name, ("dark", "light").index(scheme))


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on PATH")


def _chromium():
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = _program("chromium", "chromium-browser", "google-chrome"), True
    for flag in _CHROMIUM_FLAGS:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))


def _firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = _program("firefox-esr", "firefox"), True
    options.add_argument("-headless")
    for name, value in _FIREFOX_PREFERENCES.items():
        options.set_preference(name, value)
    # Only Firefox's own settings can change the colour scheme that a page sees.
    service = webdriver.FirefoxService(_program("geckodriver"), service_args=["--allow-system-access"])
    return webdriver.Firefox(options, service)
