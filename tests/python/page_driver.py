"""Drives the server's page in Chromium."""

import contextlib
import json
import shutil

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.keys import Keys
from served_models import wait_until

# The browser takes this name for another machine, to which it denies what needs HTTPS. No other name resolves.
REMOTE = "remote.test"


@contextlib.contextmanager
def chromium():
    driver = shutil.which("chromedriver")
    if driver is None:
        pytest.skip("chromedriver is missing: on Debian, sudo apt-get install chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--host-resolver-rules=MAP {REMOTE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


class Page:
    """A first visit, in a tab of its own."""

    def __init__(self, browser, url, width=1200, height=760):
        self.browser, self.url = browser, url
        earlier = browser.window_handles
        browser.switch_to.new_window("tab")
        self.tab = browser.current_window_handle
        for tab in earlier:
            browser.switch_to.window(tab)
            browser.close()
        browser.switch_to.window(self.tab)
        self.devtools("Storage.clearDataForOrigin", origin=url, storageTypes="all")
        self.resize(width, height)
        browser.get_log("browser")
        browser.get(url)

    def devtools(self, command, **parameters):
        return self.browser.execute_cdp_cmd(command, parameters)

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", **metrics)

    def prefer(self, scheme):
        self.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def __getitem__(self, selector):
        """Waits until the last that matches shows."""
        script = "const last = [...document.querySelectorAll(arguments[0])].at(-1);"
        script += "return last?.checkVisibility() ? last : null"
        found = []
        wait_until(lambda: found.append(self.run(script, selector)) or found[-1])
        return found[-1]

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)", selector)

    def expect(self, selector, *texts):
        """Waits until these are the texts of all that match."""
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.texts(selector) == list(texts))
        assert self.texts(selector) == list(texts)

    def settle(self):
        """Waits until no reply and no Markdown is on its way."""
        script = "const done = arguments[0];"
        script += "requestAnimationFrame(() => done(!document.querySelector('[aria-busy=true]')))"
        wait_until(lambda: self.browser.execute_async_script(script))

    def click(self, label, within="body"):
        """Clicks the last button with that text or label."""
        script = """return [...document.querySelectorAll(`${arguments[1]} button`)].findLast(
            (one) => (one.ariaLabel ?? one.textContent) === arguments[0] && one.checkVisibility())"""

        def clicked():
            with contextlib.suppress(StaleElementReferenceException):
                if button := self.run(script, label, within):
                    self.run("arguments[0].focus()", button)  # Some show only with the focus or the pointer.
                    button.click()
                    return True
            return False

        wait_until(clicked)

    def press(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)

    def focus(self):
        """What the focused element is called."""
        return self.run("const one = document.activeElement; return one.ariaLabel ?? (one.id || one.textContent)")

    def fill(self, selector, *keys):
        self[selector].send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, *keys)

    def set(self, **settings):
        """Sets controls by their ids, with the event that typing sends."""
        script = """for (const [id, value] of Object.entries(arguments[0])) {
            Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event("input")) }"""
        self.run(script, settings)

    def send(self, text):
        before = len(self.all(".user"))
        self["#message"].send_keys(text, Keys.ENTER)
        wait_until(lambda: len(self.all(".user")) > before)

    def say(self, text):
        """Returns the reply."""
        self.send(text)
        return self.reply()

    def reply(self):
        """The last, as it shows."""
        self.settle()
        return self.texts(".assistant > :is(.markdown, .plain, .tokens)")[-1]

    def error(self):
        text = self["#error-text"].get_property("textContent")
        self.click("Dismiss")
        return text

    def attach(self, *paths):
        self.all("#picker")[0].send_keys("\n".join(map(str, paths)))

    def pasted(self):
        self.fill("#message", Keys.CONTROL, "v")
        text = self["#message"].get_property("value")
        self.fill("#message")
        return text

    def spy(self):
        """Notes each request for a reply, for `requests`."""
        self.run("""const send = fetch; window.requests = [];
            window.fetch = (path, init) => {
                if (path.endsWith("completions")) requests.push(init.body);
                return send(path, init) }""")

    def requests(self):
        return [json.loads(body) for body in self.run("return requests")]

    def download(self, folder, label, within="body"):
        folder.mkdir()
        self.devtools("Page.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        self.click(label, within)
        wait_until(lambda: [path.suffix for path in folder.iterdir()] == [".json"])
        return next(folder.iterdir())

    def overflows(self):
        """Whether the page or its messages scroll sideways, or a control lies outside the window."""
        return self.run("""
            const wide = [document.documentElement, ...document.querySelectorAll("#scroller, #rank, .panel")];
            const controls = [...document.querySelectorAll("button, input, select, textarea")];
            const outside = (box) => box.left < 0 || box.right > innerWidth;
            return wide.some((one) => one.scrollWidth > one.clientWidth)
                || controls.some((one) => outside(one.getBoundingClientRect()))""")

    def complaints(self):
        """The browser's errors, apart from refusals by the server."""
        messages = [entry["message"] for entry in self.browser.get_log("browser") if entry["level"] == "SEVERE"]
        return [text for text in messages if "responded with a status of 4" not in text]
