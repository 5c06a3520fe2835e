"""The page, in Chromium. Screenshots go to `screenshots` in the build folder."""

import json
import math
import socket
import wave

import pytest
from page_driver import REMOTE, Page, chromium
from scripted_agent import FUNCTION
from selenium.webdriver.common.keys import Keys
from served_models import logged, serve, wait_until, write_babbler, write_reciter
from tiny_models import END_ID, edit_json, write_llama
from tower_models import draw_picture

CHAT = "/v1/chat/completions"
MARKUP = '<img src=x onerror="document.title=1"><b>bold<\\b>\'&amp;'  # It also serves as a file's name.
CODE = f'print("{"wide " * 40}")\n\t# </code> &lt;'
MARKDOWN = f"""# Wrens &amp; robins&nbsp;

They are *small*, **brown** and ~~loud~~ `<shy>`.
See [the guide](https://birds.test/?a=1&amp;b=2).

3. Look
4. Listen
   - [x] at dawn

> Quiet!

```python
{CODE}
```

| Bird | {"Grams" * 30} |
|---|--:|
| Wren | 9 |
"""
NO_END = json.dumps({END_ID: -100})

# The last message picks the reciter's script.
TEMPLATE = """
{%- if tools %}{{ tools | tojson }} Write <tool_call>{"name": NAME, "arguments": ARGUMENTS}</tool_call>{% endif %}
{%- for m in messages %}{{ m.role }}:
{%- if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}{{ eos_token }}
{%- endfor %}
{%- if add_generation_prompt %}assistant:{% if enable_thinking is false %}<think></think>{% endif %}
{%- set last = messages[-1].content %}
{{- '#done' if messages[-1].role == 'tool' else
    '#' + last if last in ['markdown', 'hostile', 'think', 'call', 'deep'] else '#hello' }}
{%- endif %}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens the page of a server. The browser must have no error to report at the end."""
    pages = []

    def open_page(server, **options):
        pages.append(Page(browser, options.pop("url", server.url), **options))
        return pages[-1]

    yield open_page
    assert pages[-1].complaints() == []


@pytest.fixture(scope="module")
def bait():
    """The port to which hostile text points. Nothing may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


def address_of(bait):
    return f"http://127.0.0.1:{bait.getsockname()[1]}"


@pytest.fixture(scope="module")
def reciter(dunnock, tmp_path_factory, bait):
    url = address_of(bait)
    hostile = f"""<script>document.title=1</script><img src="{url}/1"><link rel=prefetch href="{url}/2">

![secret]({url}/3) [a](javascript:document.title=1) [b](&#106;avascript:alert(1)) [c](data:text/html,x) [d](/metrics)
<javascript:alert(1)> ![e](data:image/png;base64,AAAA) [f]({url}/4 '" onclick="alert(1)') &lt;b&gt; &#60;b&#62;

```"><b>x</b>
</pre><b>
```"""
    scripts = [
        ["#hello", "Good", " day", ", you."],
        ["#markdown", MARKDOWN[:70], MARKDOWN[70:200], MARKDOWN[200:]],
        ["#hostile", hostile],
        ["#deep", ">" * 100 + " deep"],
        ["#think", "<think>", MARKUP, " Hm.", "</think>", "Yes."],
        ["#call", "Wait.<tool_", 'call>{"name": "weather", "arguments": {"ci', 'ty": "Os', 'lo"}}</tool_call>'],
        ["#done", "It rains", " there."],
    ]
    folder = write_reciter(tmp_path_factory.mktemp("page") / "reciter", scripts)
    edit_json(folder / "tokenizer_config.json", chat_template=TEMPLATE)
    with serve(dunnock, folder, "--name", MARKUP, "--allow-host", REMOTE) as running:
        yield running


@pytest.fixture(scope="module")
def babbler(dunnock, tmp_path_factory):
    """It is slow enough for a test to act in mid-reply."""
    folder = write_babbler(tmp_path_factory.mktemp("page") / "babbler", width=256, hidden=2048, layers=4)
    with serve(dunnock, folder) as running:
        yield running


def content_of(server, request):
    """What the server answers to a request of the page's, when it is not streamed."""
    return server.json(CHAT, request | {"stream": False})["choices"][0]["message"]["content"]


def stored(page):
    """The messages in the database, the oldest first."""
    script = """const done = arguments[0];
        indexedDB.open("dunnock").onsuccess = ({ target: { result: database } }) => {
            database.transaction("messages").objectStore("messages").getAll().onsuccess = ({ target }) => {
                database.close();
                done(JSON.stringify(target.result)) } }"""
    return sorted(json.loads(page.browser.execute_async_script(script)), key=lambda message: message["order"])


def test_a_real_model_chats_branches_and_ranks(visit, dunnock, smollm, build_dir):
    screenshots = build_dir / "screenshots"
    screenshots.mkdir(exist_ok=True)
    with serve(dunnock, smollm, "--quantize", "q8_0") as server:
        page, messages = visit(server), []
        page.set(temperature=0, max_tokens=40)
        for question in ("What is the capital of France?", "Describe a small brown bird in one sentence."):
            shown = page.say(question)
            messages.append({"role": "user", "content": question})
            body = {"messages": messages, "max_tokens": 40, "temperature": 0, "logprobs": True, "top_logprobs": 5}
            (choice,) = server.json(CHAT, body)["choices"]
            assert shown == choice["message"]["content"]
            messages.append(choice["message"])
        assert page.all(".tokens") == []

        page["#inspect"].click()
        entries = choice["logprobs"]["content"]
        page.expect("article:last-child .tokens span", *(entry["token"] for entry in entries))
        spans = page.all("article:last-child .tokens span")
        order = sorted(range(1, len(entries)), key=lambda i: entries[i]["logprob"])
        colours = [spans[i].value_of_css_property("background-color") for i in (order[0], order[-1])]
        (red, green), (likely_red, likely_green) = (map(float, colour[5:].split(",")[:2]) for colour in colours)
        assert red > green
        assert likely_green > likely_red
        spans[order[0]].click()
        top = entries[order[0]]["top_logprobs"]
        assert page.texts("#alternatives button > :last-child") == [f"{math.exp(one['logprob']):.1%}" for one in top]
        page.browser.save_screenshot(screenshots / "chat.png")

        # The branch is what the model writes after that text, and no token before the fork is generated again.
        start = "".join(entry["token"] for entry in entries[: order[0]]) + top[2]["token"]
        with logged(server, CHAT) as line:
            page.all("#alternatives button")[2].click()
            page.expect(".branches > span", "2/2")
            branch = page.reply()
        assert line.cached_tokens >= line.prompt_tokens - order[0] - 1
        messages[-1] = {"role": "assistant", "content": start}
        rest = server.json(CHAT, {"messages": messages, "max_tokens": 10, "temperature": 0})["choices"][0]["message"]
        assert branch.startswith(start + rest["content"])
        assert page.texts(".fork") == [top[2]["token"]]
        page.click("Repeat")
        page.expect("article:last-child .verdict", "Same to the bit")
        page.click("Previous branch")
        page.expect("article:last-child .tokens", shown)

        page["#open-rank"].click()
        page.fill("#targets", " Lyon\n Paris\n a small brown bird")
        page["#score"].click()
        page.expect("#ranking td:first-child", " Paris", " Lyon", " a small brown bird")
        (paris,) = server.json("/v1/score", {"prompt": "The capital of France is", "targets": [" Paris"]})["targets"]
        assert page.texts("#ranking td")[1] == f"{paris['logprob']:.3f}"

        loaded = page.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert loaded
        assert all(url.startswith(server.url) for url in loaded)
        assert "/page/" not in server.log()


@pytest.mark.parametrize("host", ["127.0.0.1", REMOTE])
def test_markdown_shows_and_copies(visit, reciter, host):
    page = visit(reciter, url=f"http://{host}:{reciter.port}")
    assert page.run("return isSecureContext") == (host != REMOTE)
    page.say("markdown")
    expected = {"h2": "Wrens & robins\xa0", "em": "small", "strong": "brown", "del": "loud", "p > code": "<shy>"}
    expected |= {"ol[start='3'] ul li:has(:checked)": "at dawn", "blockquote": "Quiet!", "td.right": "9"}
    expected |= {"a[href='https://birds.test/?a=1&b=2']": "the guide", "figcaption": "python", "pre": CODE + "\n"}
    assert {selector: page.texts(f".markdown {selector}") for selector in expected} == {
        selector: [text] for selector, text in expected.items()
    }
    for label, text in ("Copy code", CODE), ("Copy", MARKDOWN):
        page.click(label)
        page["footer [href='#icon-check']" if label == "Copy" else "[href='#icon-check']"]
        assert page.pasted() == text
    assert page.say("deep") == ">" * 100 + " deep"  # It is past the limit, and so shows as it is.


def test_hostile_text_stays_text_and_fetches_nothing(visit, reciter, bait, tmp_path):
    (file := tmp_path / f"{MARKUP}.txt").write_text(MARKUP)
    page = visit(reciter)
    page.attach(file)
    page.expect("#files figcaption", file.name)
    page.say(MARKUP)
    assert page.texts(".bubble, #model, #chat-list a") == [MARKUP] * 3
    assert page.texts(".user figcaption") == [file.name]
    assert page.texts(".facts")[0].startswith(MARKUP)
    page.say("think")
    assert page.texts(".thinking p") == [MARKUP + " Hm."]

    shown = page.say("hostile")
    assert shown.startswith("<script>document.title=1</script><img src=")
    assert shown.endswith('<b> <b>"><b>x</b></pre><b>\n')
    links = {link.text: link.get_property("href") for link in page.all(".markdown a[rel='noopener noreferrer']")}
    assert links["secret"] == f"{address_of(bait)}/3"
    assert len(links) == len(page.all(".markdown a"))
    assert all(href.startswith(address_of(bait)) for href in links.values())

    def is_inert():
        made = "b, body script, body link, #messages img, #ranking img, [onclick], [onerror]"
        return (page.all(made), page.browser.title) == ([], "dunnock")

    assert is_inert()
    page["#inspect"].click()
    page[".tokens span"].click()
    assert page.texts("#alternatives code")[0].startswith("<script>")
    assert is_inert()
    page.browser.refresh()
    page.expect(".bubble", MARKUP, "think", "hostile")
    page["#open-rank"].click()
    page.fill("#targets", MARKUP)
    page["#score"].click()
    page.expect("#ranking td:first-child", MARKUP)
    assert is_inert()
    with pytest.raises(BlockingIOError):
        bait.accept()


def test_thinking_is_folded_and_calls_take_results(visit, reciter):
    page = visit(reciter)
    page.spy()
    assert page.say("think") == "Yes."
    assert not page.all(".thinking p")[0].is_displayed()
    page[".thinking summary"].click()
    assert page.all(".thinking p")[0].is_displayed()

    page.set(tools=json.dumps([FUNCTION]))
    assert page.say("call") == "Wait."
    assert page.texts(".call > *") == ["weather", '{"city":"Oslo"}']
    page.fill(".results textarea", MARKUP, Keys.ENTER)
    page.expect(".tool pre", MARKUP)
    assert page.reply() == "It rains there."
    _, thought, _, call, result = page.requests()[-1]["messages"]
    assert thought["reasoning_content"] == MARKUP + " Hm."
    assert call["tool_calls"][0]["function"] == {"name": "weather", "arguments": '{"city":"Oslo"}'}
    assert result == {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": MARKUP}

    page.click("Edit", within=".tool")
    page.fill(".editor textarea", "Sun", Keys.ENTER)
    page.expect(".tool :is(pre, .branches)", "Sun", "2/2")
    page.settle()
    assert page.requests()[-1]["messages"][-1]["content"] == "Sun"


def test_every_setting_is_sent_and_survives_a_reload(visit, babbler):
    numbers = {"temperature": 1.5, "seed": 2**53 - 1, "top_k": 40, "top_p": 0.9, "min_p": 0.01, "max_tokens": 12}
    numbers |= {"repetition_penalty": 1.1, "no_repeat_ngram": 3, "presence_penalty": 0.2, "frequency_penalty": -0.1}
    numbers |= {"thinking_budget": 9}
    documents = {"logit_bias": {"5": -100}, "json_schema": {"type": "string"}}
    page = visit(babbler)
    page.click("Settings")
    page["#settings summary"].click()
    for name, value in (numbers | documents).items():
        page[f"#{name}"].send_keys(json.dumps(value))
    page["#system"].send_keys(MARKUP)
    page["#stops"].send_keys("END\n\\n\\n")
    page["#think"].send_keys("Off")
    page["#inspect"].click()
    page["#message"].send_keys("A draft")

    page.browser.refresh()
    page.spy()
    page.say(" is kept")
    (request,) = page.requests()
    expected = numbers | documents | {"stop": ["END", "\n\n"], "think": False}
    assert {name: request[name] for name in expected} == expected
    assert [message["content"] for message in request["messages"]] == [MARKUP, "A draft is kept"]
    assert stored(page)[-1]["content"] == content_of(babbler, request) != ""
    assert page.texts(".facts")[0].startswith(f"seed {2**53 - 1} ")

    for name, bad, cause in ("tools", "[{", "Tools: "), ("top_p", 2, "Top-p: "):
        page.set(**{name: bad})
        page.fill("#message", "Not lost", Keys.ENTER)
        assert page.error().startswith(cause)
        assert page[f"#{name}"].is_displayed()
        assert page["#message"].get_property("value") == "Not lost"
        page.set(**{name: ""})
    page.click("Reset the numbers")
    page.browser.refresh()
    assert {field.get_property("value") for field in page.all("#settings [type=number]")} == {""}


def test_edits_and_other_replies_are_branches(visit, babbler):
    page = visit(babbler)
    page.set(max_tokens=12, temperature=2, logit_bias=NO_END)
    page["#inspect"].click()
    page.spy()
    first = page.say("One")
    page.click("Regenerate")
    page.expect(".assistant .branches", "2/2")
    second = page.reply()
    assert first != second
    assert len({request["seed"] for request in page.requests()}) == 2

    page.click("Edit", within=".user")
    page.fill(".editor textarea", "Never sent", Keys.ESCAPE)
    page.click("Edit", within=".user")
    page.fill(".editor textarea", "Two", Keys.ENTER)
    page.expect(".bubble, .branches", "Two", "2/2")
    page.settle()
    page.click("Edit", within=".assistant")
    page.fill(".editor textarea", "My *own* words", Keys.ENTER)
    page.expect(".markdown em", "own")
    page.say("Three")
    assert [message["content"] for message in page.requests()[-1]["messages"]] == ["Two", "My *own* words", "Three"]

    page.click("Previous branch", within=".user")
    page.expect(".bubble, .tokens", "One", second)
    page.click("Previous branch", within=".assistant")
    page.expect(".bubble, .tokens", "One", first)
    stored(page)  # It waits for the writes before it.
    page.browser.refresh()
    page.expect(".bubble, .tokens", "One", first)
    assert len(stored(page)) == 8


def test_a_reply_that_is_stopped_or_cut_by_a_reload_is_kept_and_goes_on(visit, babbler):
    page = visit(babbler)
    page.set(seed=7, logit_bias=NO_END)
    abandoned = f'requests_total{{route="{CHAT}",status="499"}}'
    before = babbler.metric(abandoned)
    page.send("Go on")
    wait_until(lambda: [message for message in stored(page)[1:] if message["reply"]["tokens"]])
    page.browser.refresh()
    page.expect(".ending", "Unfinished")
    cut = stored(page)[1]["reply"]["tokens"]

    page.spy()
    page.click("Continue")
    wait_until(lambda: [message for message in stored(page)[2:] if len(message["reply"]["tokens"]) > len(cut)])
    page["#new-chat"].click()  # The reply goes on out of sight.
    page.expect(".bubble")
    page["#chat-list a"].click()
    page.click("Stop")
    page.expect(".ending", "Stopped")
    wait_until(lambda: babbler.metric(abandoned) == before + 2)
    page.settle()
    whole = stored(page)[2]
    uncut = page.requests()[0] | {"reply_start": [], "max_tokens": len(whole["reply"]["tokens"])}
    assert whole["content"] == content_of(babbler, uncut)

    page["#inspect"].click()
    with logged(babbler, CHAT) as line:
        page.click("Repeat")
        page.expect(".verdict", "", "Same to the bit")
    assert line.cached_tokens == 0


def test_two_tabs_lose_nothing(visit, babbler, browser):
    page = visit(babbler)
    page.set(max_tokens=4, logit_bias=NO_END)
    page.say("First")
    # The second tab hears nothing from the first, as if both wrote in the same instant.
    address = browser.current_url
    browser.switch_to.new_window("tab")
    deaf = browser.current_window_handle
    page.devtools("Page.addScriptToEvaluateOnNewDocument", source="BroadcastChannel.prototype.addEventListener = ()=>0")
    browser.get(address)
    page.expect(".bubble", "First")
    browser.switch_to.window(page.tab)
    page.say("Left")
    browser.switch_to.window(deaf)
    page.say("Right")
    page.set(seed=5)
    browser.switch_to.window(page.tab)
    page.expect(".bubble, .branches", "First", "Left", "1/2")
    wait_until(lambda: page.all("#seed")[0].get_property("value") == "5")

    page.click("Delete")
    browser.switch_to.alert.accept()
    page.expect("#chat-list a, .bubble")
    assert stored(page) == []
    browser.switch_to.window(deaf)
    page.say("Still here")
    browser.refresh()
    page.expect(".bubble", "First", "Right", "Still here")
    browser.switch_to.window(page.tab)
    page.expect("#chat-list a", "First")


def test_full_storage_is_told_and_nothing_is_lost(visit, dunnock, tmp_path):
    with serve(dunnock, write_babbler(tmp_path / "tiny")) as server:
        page = visit(server)
        page.set(max_tokens=4, logit_bias=NO_END)
        page.devtools("Storage.overrideQuotaForOrigin", origin=server.url, quotaSize=1)
        page.say("No room")
        assert "storage is full" in page["#unsaved"].text
        assert not page.run("return dispatchEvent(new Event('beforeunload', { cancelable: true }))")
        page["#new-chat"].click()
        page.expect(".bubble")
        page["#chat-list a"].click()
        page.expect(".bubble", "No room")
        (chat,) = json.loads(page.download(tmp_path / "rescued", "Export them").read_text())["chats"]
        assert (len(chat["messages"]), stored(page)) == (2, [])

        page.devtools("Storage.overrideQuotaForOrigin", origin=server.url)
        page.click("Try again")
        page["body:has(#unsaved[hidden])"]
        assert stored(page) == chat["messages"]


def test_it_chats_where_the_browser_blocks_all_storage(visit, reciter):
    page = visit(reciter)
    source = """for (const name of ["localStorage", "sessionStorage", "indexedDB"])
        Object.defineProperty(window, name, { get() { throw new DOMException("denied", "SecurityError") } })"""
    page.devtools("Page.addScriptToEvaluateOnNewDocument", source=source)
    page.browser.refresh()
    assert page.error() == "Denied"
    assert page.say("Hello") == "Good day, you."
    assert "storage failed" in page["#unsaved"].text


def test_chats_are_renamed_found_exported_deleted_and_imported(visit, reciter, browser, tmp_path):
    page = visit(reciter)
    page.say("think")
    page["#new-chat"].click()
    page.expect(".bubble")
    page.say("Hello")
    page.fill("#title", "../Über <b>", Keys.ENTER)
    page.expect("#chat-list a", "../Über <b>", "think")
    everything = page.download(tmp_path / "all", "Export all")
    messages = stored(page)
    page.fill("#search", "über")
    page.expect("#chat-list a", "../Über <b>")
    one = page.download(tmp_path / "one", "Export")
    assert one.name == "Über-b.json"

    page.click("Delete")
    browser.switch_to.alert.dismiss()
    assert stored(page) == messages
    page.click("Delete")
    browser.switch_to.alert.accept()
    page.expect("#chat-list a, .bubble")
    assert stored(page) == messages[:2]

    everything.write_bytes(b"\xef\xbb\xbf" + everything.read_bytes())
    page.all("#import-picker")[0].send_keys(str(everything))
    page.expect(".bubble", "think")
    browser.refresh()
    page.expect("#chat-list a", "../Über <b>", "think", "think")
    assert stored(page) == [messages[0], messages[0], messages[1], messages[1], *messages[2:]]

    good = json.loads(one.read_text())

    def with_message(**changes):
        (chat,) = good["chats"]
        return json.dumps(good | {"chats": [chat, chat | {"messages": [chat["messages"][0] | changes]}]})

    for text, cause in [
        (one.read_text()[:50], "JSON"),
        ("[]", "not a file that this page has exported"),
        (json.dumps(good | {"version": 2}), "a later version"),
        (with_message(id="a", parent="a"), "chats[1].messages[0] needs an id of its own, and a parent before it"),
        (with_message(role="<b>"), "chats[1].messages[0].role must be user or"),
        (with_message(files=[{"name": "", "kind": "image", "data": "/metrics"}]), "data must be a data URL"),
    ]:
        (bad := tmp_path / f"{MARKUP}.json").write_text(text)
        page.all("#import-picker")[0].send_keys(str(bad))
        error = page.error()
        assert error.startswith(f"Cannot import {bad.name}: ")
        assert cause in error
    assert len(stored(page)) == 6


def test_a_file_of_this_version_opens_and_no_damage_to_it_breaks_the_page(visit, reciter, tmp_path):
    token = {"id": 1, "token": "Hi", "logprob": -1}
    recipe = {"model": MARKUP, "template": True, "system": "", "options": {"seed": 1}}
    reply = {"recipe": recipe, "tokens": [token | {"top": [token]}], "given": 0, "finish": "stop", "cached": 0}
    plain = {"order": 1, "content": "Hi", "thinking": "", "files": [], "calls": []}
    messages = [
        plain | {"id": "a", "parent": "", "role": "user", "files": [{"name": "n", "kind": "text", "data": "d"}]},
        plain | {"id": "b", "parent": "a", "role": "assistant", "reply": reply | {"speed": 0}},
    ]
    messages[1]["calls"] = [{"id": "c", "name": "f", "arguments": "{}", "result": ""}]
    chats = [{"title": "Old", "updated": 1, "chosen": "b", "messages": messages}]
    (file := tmp_path / "old.json").write_text(json.dumps({"format": "dunnock-chats", "version": 1, "chats": chats}))
    page = visit(reciter)
    page["#inspect"].click()
    page.all("#import-picker")[0].send_keys(str(file))
    page.expect(".bubble, .tokens", "Hi", "Hi")
    page.click("Repeat")  # No model wrote that reply.
    page.expect(".assistant :is(.branches, .tokens, .verdict)", "Good day, you.", "2/2", "Differs from the original")

    # Each value in turn is replaced by each of these. The file is refused by name, or its chat shows.
    script = """const [text, done] = arguments, outcomes = new Set();
        const paths = (value) => value && typeof value === "object"
            ? Object.keys(value).flatMap((key) => [[key], ...paths(value[key]).map((path) => [key, ...path])]) : [];
        (async () => {
            const [{ importChats }, { showThread }] = await Promise.all(
                ["transfer", "thread"].map((name) => import(`/page/${name}.js`)));
            for (const path of paths(JSON.parse(text))) {
                for (const bad of [undefined, null, "__proto__", -1, [], {}]) {
                    const json = JSON.parse(text);
                    path.slice(0, -1).reduce((value, key) => value[key], json)[path.at(-1)] = bad;
                    await importChats(new File([JSON.stringify(json)], "bad")).then((chats) => {
                        chats.forEach(showThread);
                        outcomes.add("shown");
                    }, ({ message }) => outcomes.add(/^cannot import bad: (chats|it )/.test(message) || message));
                }
            }
            return [...outcomes].map(String).sort();
        })().then(done, (error) => done(error.stack))"""
    page.browser.set_script_timeout(300)
    assert page.browser.execute_async_script(script, file.read_text()) == ["shown", "true"]


def test_it_works_by_keyboard(visit, reciter):
    page = visit(reciter)

    def tab_to(name, *modifiers):
        for _ in range(30):
            page.press(*modifiers, Keys.TAB)
            if page.focus() == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    wait_until(lambda: page.focus() == "Message")
    page.press("Two", Keys.SHIFT, Keys.ENTER, Keys.NULL, "lines", Keys.ENTER)
    page.expect(".bubble, .markdown", "Two\nlines", "Good day, you.")
    page.settle()
    tab_to("inspect", Keys.SHIFT)
    page.press(" ")
    page[".tokens"]
    tab_to("Good")
    page.press(Keys.RIGHT)
    page.press(Keys.ENTER)
    assert page.focus().startswith("·day")
    page.press(Keys.ESCAPE)
    assert page.focus() == " day"
    page.press(Keys.ENTER)
    page.press(Keys.END)
    picked = page.texts("#alternatives :focus code")
    page.press(Keys.ENTER)
    page.expect(".tokens span", "Good", *picked)
    page.settle()
    assert page.focus() == "The model"
    tab_to("Previous branch")
    page.press(Keys.ENTER)
    page.expect(".tokens", "Good day, you.")
    assert page.focus() == "Previous branch"

    tab_to("Settings", Keys.SHIFT)
    page.press(Keys.ENTER)
    tab_to("system")
    page.press(Keys.ESCAPE)
    assert (page.focus(), page.all("#settings")[0].is_displayed()) == ("Settings", False)
    tab_to("Delete", Keys.SHIFT)
    assert page.browser.switch_to.active_element.is_displayed()


def test_it_fits_a_phone_in_dark_and_light(visit, reciter, build_dir):
    screenshots = build_dir / "screenshots"
    screenshots.mkdir(exist_ok=True)
    page = visit(reciter, width=400)
    page.say("x" * 90)
    page.say("markdown")

    def is_dark():
        return int(page["body"].value_of_css_property("background-color")[5:].split(",")[0]) < 128

    for scheme in "dark", "light":
        page.prefer(scheme)
        assert is_dark() == (scheme == "dark")
        assert not page.overflows()
        page.browser.save_screenshot(screenshots / f"phone-{scheme}.png")
    page["#inspect"].click()
    page[".tokens span"].click()
    assert not page.overflows()
    page.click("Settings")
    page["#theme"].send_keys("Dark")
    assert not page.overflows()
    page.browser.refresh()
    assert is_dark()
    page.click("Chats")
    assert not page.overflows()
    page["#open-rank"].click()
    page["#score"].click()
    page["#ranking"]
    assert not page.overflows()


def test_several_models_behind_a_key(visit, dunnock, tmp_path):
    models = write_llama(tmp_path / "base"), write_babbler(tmp_path / "chat")
    with serve(dunnock, *models, "--name", MARKUP, "--name", "chat", "--context", 32, "--api-key", "secret") as server:
        page = visit(server)
        assert "needs an API key" in page.error()
        page.fill("#key", "wrong", Keys.ENTER)
        assert "is wrong" in page.error()
        page.fill("#key", "“secret”", Keys.ENTER)
        assert "not ASCII" in page.error()
        page.fill("#key", "secret", Keys.ENTER)
        page.expect("#model :checked", "chat")
        page["#model"].send_keys(Keys.UP)
        page.browser.refresh()
        page.expect("#model :checked", MARKUP)
        page.set(max_tokens=6, temperature=0)

        def completion(count):
            body = {"model": MARKUP, "prompt": "Once", "max_tokens": count, "temperature": 0}
            answer = server.request("/v1/completions", body, {"x-api-key": "secret"})[1]
            return json.loads(answer)["choices"][0]["text"]

        # A model without a template continues the text.
        assert page.say("Once") == completion(6)
        page["#model"].send_keys(Keys.DOWN)
        page.click("Continue")
        page.expect(".branches", "2/2")
        assert page.reply() == completion(12)

        # A message that the server refuses stays, to be edited or sent again.
        page.send("This is too long for it")
        assert "context limit of 32" in page.error()
        page.browser.refresh()
        page.click("Get a reply")
        assert "context limit of 32" in page.error()
        page.settle()
        assert page.texts("article:last-child .bubble") == ["This is too long for it"]

        server.process.kill()
        server.process.wait()
        page.click("Get a reply")
        assert "does not answer" in page.error()
        assert all("net::ERR_" in complaint for complaint in page.complaints())


def test_a_model_shows_its_owner_only_where_names_clash(visit, dunnock, tmp_path):
    models = [write_llama(tmp_path / name) for name in "abc"]
    with serve(dunnock, *models, "--name", "a/wren", "--name", "b/wren", "--name", "a/robin") as server:
        visit(server).expect("#model option", "a/wren", "b/wren", "robin")


def test_files_go_with_one_message(visit, dunnock, multimodal, reciter, tmp_path):
    draw_picture(90, 60).save(picture := tmp_path / f"{MARKUP}.png")
    (notes := tmp_path / "notes.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    (wide := tmp_path / "wide.txt").write_text("text", encoding="utf-16")
    (cut := tmp_path / "cut.png").write_bytes(picture.read_bytes()[:20])
    (long := tmp_path / "long.txt").write_text("a" * 1_000_001)
    with wave.open(str(sound := tmp_path / "sound.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(range(256)) * 40)

    page = visit(reciter)
    page.attach(picture)
    assert page.error() == f"Cannot attach {picture.name}: {MARKUP} takes no pictures"
    with serve(dunnock, multimodal) as server:
        page = visit(server)
        page.set(max_tokens=2)
        page.spy()
        page.attach(picture, wide, cut, long, sound, notes)
        error = page.error()
        assert all(cause in error for cause in ("wide.txt: it is not text", "cut.png: the picture is dam", "is 1 MB"))
        page.click("Remove sound.wav")
        page.expect("#files figcaption", picture.name, "notes.txt")
        for text in "What?", "More.":
            with logged(server, CHAT) as line:
                page.say(text)
            assert 80 < line.prompt_tokens < 150  # A picture has about 60 tokens.
        assert page.requests()[0]["messages"][0]["content"][1] == {"type": "text", "text": "notes.txt:\na\nb\n\nWhat?"}

        page.attach(sound)
        page.run("""const files = (name) => {
                const data = new DataTransfer(); data.items.add(new File(["x"], name)); return data };
            const area = document.getElementById("message");
            area.dispatchEvent(new ClipboardEvent("paste", { clipboardData: files("pasted") }));
            area.dispatchEvent(new DragEvent("drop", { dataTransfer: files("dropped"), bubbles: true }))""")
        page.say("")
        assert [part["type"] for part in page.requests()[-1]["messages"][-1]["content"]] == ["audio_url", "text"]
        assert len(page.all(".assistant")) == 3
        page.browser.refresh()
        wait_until(lambda: [image.get_property("naturalWidth") for image in page.all(".user img")] == [90])
        assert {"pasted", "dropped", "sound.wav"} < set(page.texts(".user figcaption"))
