"""The page, in Chromium. Screenshots go to `screenshots` in the build folder."""

import math
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from served_models import logged, serve, wait_until, write_babbler, write_reciter
from tiny_models import write_llama
from tower_models import draw_picture

MARKUP = '<img/src=x/onerror="document.title=1"><b>bold</b>'


class Page:
    def __init__(self, browser, server):
        self.browser = browser
        browser.get_log("browser")
        browser.get(server.url)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def __getitem__(self, selector):
        """Waits until it shows."""
        wait_until(lambda: any(found.is_displayed() for found in self.all(selector)[-1:]))
        return self.all(selector)[-1]

    def fill(self, selector, *keys):
        self[selector].clear()
        self[selector].send_keys(*keys)

    def say(self, text, tokens=24, temperature=0):
        self["#model"]
        self.fill("#temperature", temperature)
        self.fill("#max-tokens", tokens)
        self.fill("#message", text, Keys.ENTER)

    def reply(self):
        self["#send"]
        return self.all(".assistant")[-1].get_property("textContent")

    def hover(self, element):
        webdriver.ActionChains(self.browser, duration=0).move_to_element(element).perform()

    def rows(self, table):
        script = "return [...arguments[0].tBodies[0].rows].map(row => [...row.cells].map(cell => cell.textContent))"
        return self.browser.execute_script(script, self[table])


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    if driver is None:
        pytest.skip("chromedriver is missing: on Debian, sudo apt-get install chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "window-size=820,620"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


def test_a_real_model_chats_and_ranks(browser, dunnock, smollm, build_dir):
    screenshots = build_dir / "screenshots"
    screenshots.mkdir(exist_ok=True)
    with serve(dunnock, smollm, "--quantize", "q8_0") as server:
        page, messages = Page(browser, server), []
        for question in ("What is the capital of France?", "Describe a small brown bird in one sentence."):
            page.say(question, tokens=40)
            shown = page.reply()
            messages.append({"role": "user", "content": question})
            body = {"messages": messages, "max_tokens": 40, "temperature": 0, "logprobs": True, "top_logprobs": 5}
            (choice,) = server.json("/v1/chat/completions", body)["choices"]
            assert shown == choice["message"]["content"]
            messages.append(choice["message"])

        entries = choice["logprobs"]["content"]
        spans = page.all(".token")[-len(entries) :]
        order = sorted(range(len(entries)), key=lambda i: entries[i]["logprob"])
        colours = [spans[i].value_of_css_property("background-color") for i in (order[0], order[-1])]
        (red, green), (likely_red, likely_green) = (map(float, colour[5:].split(",")[:2]) for colour in colours)
        assert red > green
        assert likely_green > likely_red
        page.hover(spans[order[0]])
        assert [row[1] for row in page.rows("#alternatives")] == [
            f"{math.exp(top['logprob']):.1%}" for top in entries[order[0]]["top_logprobs"]
        ]
        browser.save_screenshot(screenshots / "chat.png")

        page["#rank-tab"].click()
        page.fill("#targets", " Lyon\n Paris\n a small brown bird")
        page["#score"].click()
        rows = page.rows("#ranking")
        assert [row[0] for row in rows] == [" Paris", " Lyon", " a small brown bird"]
        (paris,) = server.json("/v1/score", {"prompt": "The capital of France is", "targets": [" Paris"]})["targets"]
        assert rows[0][1] == f"{paris['logprob']:.3f}"
        browser.save_screenshot(screenshots / "rank.png")

        loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert loaded
        assert all(url.startswith(server.url) for url in loaded)
        assert browser.get_log("browser") == []


def test_markup_stays_text_behind_a_key(browser, dunnock, tmp_path):
    model = write_reciter(tmp_path / "reciter", [["assistant:", MARKUP]])
    with serve(dunnock, model, "--api-key", "secret", "--name", MARKUP) as server:
        page = Page(browser, server)
        assert "API key" in page["#error"].text
        page.fill("#key", "secret", Keys.ENTER)
        page.say(MARKUP)
        assert page.reply() == page[".user"].text == page["#model"].text == MARKUP
        page.hover(page[".token"])
        assert "<b>bold</b>" in page.rows("#alternatives")[0][0]
        page["#rank-tab"].click()
        page.fill("#targets", MARKUP)
        page["#score"].click()
        assert page.rows("#ranking")[0][0] == MARKUP
        assert (page.all("img, b"), browser.title) == ([], "dunnock")


def test_stop_ends_the_work_and_keeps_the_text(browser, dunnock, tmp_path):
    with serve(dunnock, write_babbler(tmp_path / "slower", width=256, hidden=2048, layers=4)) as server:
        page = Page(browser, server)
        page.say("Go on", tokens=100_000)
        wait_until(lambda: browser.execute_script("return document.querySelector('.token') !== null"))
        page["#stop"].click()
        wait_until(lambda: server.metric('requests_total{route="/v1/chat/completions",status="499"}') == 1)
        assert page.reply()
        assert page["small"].text == "Stopped"
        page["#clear"].click()
        assert page.all(".user") == []


def test_a_model_without_a_template_continues_text_and_an_error_loses_none(browser, dunnock, tmp_path):
    with serve(dunnock, write_llama(tmp_path / "base"), "--context", 16) as server:
        page = Page(browser, server)
        page.say("Once", tokens=6)
        expected = server.json("/v1/completions", {"prompt": "Once", "max_tokens": 6, "temperature": 0})
        assert page.reply() == expected["choices"][0]["text"]
        page.say("This is too long for it")
        assert "context limit of 16" in page["#error"].text
        assert page["#message"].get_property("value") == "This is too long for it"


def test_a_picture_goes_with_one_message(browser, dunnock, multimodal, tmp_path):
    draw_picture(90, 60).save(picture := tmp_path / "picture.png")
    with serve(dunnock, multimodal) as server:
        page = Page(browser, server)
        page["#files"].send_keys(str(picture))
        for text in "What is it?", "More.":
            with logged(server, "/v1/chat/completions") as line:
                page.say(text, tokens=2)
                page.reply()
            assert 60 < line.prompt_tokens < 140  # A picture has about 60 tokens.
        assert [image.get_property("naturalWidth") for image in page.all(".user img")] == [90]
