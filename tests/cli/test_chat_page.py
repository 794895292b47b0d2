"""The server's chat page, in Chromium."""

import json
import random
import re

from browser import assert_readable
from markdown_it import MarkdownIt
from playwright.sync_api import expect

expect.set_options(timeout=30_000)
COMPLETIONS = "**/v1/chat/completions"


def steer(page, *additions):
    """Adds fields to each request for a reply in turn, the last for all that follow. Gives the page's own requests."""
    requests = []

    def add(route):
        fields = additions[min(len(requests), len(additions) - 1)]
        requests.append(route.request.post_data_json)
        route.continue_(post_data=json.dumps({**requests[-1], **fields}))

    page.route(COMPLETIONS, add)
    return requests


def saying(text):
    return {"grammar": f"root ::= {json.dumps(text)}", "temperature": 0}


ENDLESS = {"grammar": 'root ::= "la "{1500}'}


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def last_reply(page):
    expect(page.locator(".assistant").last).to_have_attribute("aria-busy", "false")
    return page.locator(".assistant").last


def answer_of(reply):
    return reply.locator("> .markdown")


def test_a_chat_uses_its_settings_and_history_and_survives_a_reload(open_page, server):
    page = open_page(server.url)
    requests = steer(page, {})
    page.get_by_role("button", name="Settings").click()
    for label, value in [("System prompt", "Be brief."), ("Temperature", "0"), ("Reply limit", "6")]:
        page.get_by_label(label).fill(value)
    page.keyboard.press("Enter")
    send(page, "What is the capital of France?")
    reply = last_reply(page)
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "What is the capital of France?"},
    ]
    direct = server.json("/v1/chat/completions", {"messages": messages, "temperature": 0, "max_tokens": 6})
    text = direct["choices"][0]["message"]["content"]
    expect(answer_of(reply)).to_have_text(text)
    expect(reply.locator(".remark")).to_contain_text("limit on its tokens")
    expect(reply.locator(".facts")).to_contain_text("6 tokens")

    page.reload()
    send(page, "And Spain?")
    last_reply(page)
    later = [{"role": "assistant", "content": text}, {"role": "user", "content": "And Spain?"}]
    assert (requests[1]["model"], requests[1]["max_tokens"], requests[1]["messages"]) == ("smollm", 6, messages + later)
    page.get_by_role("button", name="New chat").click()
    expect(page.locator("article")).to_have_count(0)


def test_a_reply_that_holds_markup_stays_text(open_page, server):
    markup = "<script>alert(1)</script><img src=x onerror=alert(2)> [a](javascript:alert(3))"
    page = open_page(server.url, scheme="dark", width=360)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    steer(page, saying(f"{markup}\n```c\n<b>\n```"))
    send(page, markup)
    reply = last_reply(page)
    expect(answer_of(reply).locator("p")).to_have_text(markup)
    expect(page.locator(".user .text")).to_have_text(markup)
    assert page.locator("main :is(script, img, a, b)").count() == 0
    reply.locator(".code button").click()
    expect(reply.locator(".code button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "<b>"
    assert_readable(page)


def test_the_gauge_moves_and_stop_retry_and_edit_work_by_keyboard(open_page, server):
    page = open_page(server.url)
    requests = steer(page, ENDLESS, saying("Two."), saying("Three."))
    send(page, "Sing.")
    expect(page.locator("#gauge.live #gauge-limit")).to_have_text(re.compile(r"\d+% of the limit"))
    expect(page.locator("#gauge-speed")).to_have_text(re.compile(r"[\d.,]+ tokens/s"))
    page.keyboard.press("Escape")
    reply = last_reply(page)
    expect(reply.locator(".remark")).to_have_text("Stopped.")
    expect(answer_of(reply)).to_contain_text("la")
    server.wait_for(running=0)

    reply.get_by_role("button", name="Retry").press("Enter")
    expect(answer_of(last_reply(page))).to_have_text("Two.")
    assert requests[1] == requests[0]
    page.keyboard.press("ArrowUp")
    page.get_by_label("Edited message").fill("Speak.")
    page.keyboard.press("Enter")
    expect(answer_of(last_reply(page))).to_have_text("Three.")
    assert requests[2]["messages"] == [{"role": "user", "content": "Speak."}]


def test_a_key_is_asked_for_reasoning_is_folded_and_failures_are_explained(open_page, serve, smollm, tmp_path):
    template = tmp_path / "thinking.jinja"
    template.write_text("{% for m in messages %}{{ m.content }}\n{% endfor %}<think>\n")
    server = serve(smollm, "--api-key", "right", "--chat-template", template, "--device", "cpu", "-c", 256)
    page = open_page(server.url, expected=["status of 401", "status of 400", "ERR_CONNECTION_REFUSED"])
    steer(page, {"max_tokens": 3, "temperature": 0})
    for key in ("wrong", "right"):
        expect(page.get_by_text("refused that key")).to_be_visible(visible=key == "right")
        page.get_by_label("API key", exact=True).fill(key)
        page.keyboard.press("Enter")
    expect(page.locator("#model option")).to_have_count(1)

    send(page, "Count: one two")
    reply = last_reply(page)
    expect(answer_of(reply)).to_be_empty()
    expect(reply.locator("details .markdown")).to_be_hidden()
    reply.get_by_text("Reasoning", exact=True).click()
    expect(reply.locator("details .markdown")).to_have_text(re.compile(r"\S"))

    send(page, "word " * 300)
    expect(last_reply(page).get_by_role("alert")).to_contain_text("256")
    server.stop()
    page.get_by_role("button", name="Retry").last.click()
    expect(last_reply(page).get_by_role("alert")).to_contain_text("cannot be reached")


def test_a_stream_that_breaks_keeps_its_text(open_page, server):
    page = open_page(server.url)
    start = 'data: {"choices": [{"delta": {"content": "Half"}}]}\r\n\r\n: a comment\n\n'
    for rest, problem in [("", "connection was lost"), ('data: {"error": {"message": "no memory"}}\n\n', "no memory")]:
        page.route(COMPLETIONS, lambda route, _, body=start + rest: route.fulfill(body=body))
        send(page, "Hello")
        expect(last_reply(page).get_by_role("alert")).to_contain_text(problem)
        expect(answer_of(last_reply(page))).to_have_text("Half")


def test_the_first_stored_format_loads_and_a_damaged_one_is_dropped(open_page, server):
    page = open_page(server.url)
    store = "([s, c]) => { localStorage['ridge.settings.v1'] = s; sessionStorage['ridge.chat.v1'] = c }"
    chat = (
        '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "*Yes*", "reasoning": "", "facts": "3"}]'
    )
    page.evaluate(store, ['{"system": "Rhyme.", "seed": "7", "model": "gone"}', chat])
    page.reload()
    expect(page.locator(".assistant em")).to_have_text("Yes")
    expect(page.get_by_label("Seed")).to_have_value("7")
    expect(page.get_by_label("Model", exact=True)).to_have_value("smollm")
    page.evaluate(store, ["{", '[{"role": "user", "content": 5}, null]'])
    page.reload()
    expect(page.get_by_text("Ask anything")).to_be_visible()


# A tree as [tag, children...], without what is only presentation: wrappers, the paragraphs of list items, and spaces.
OUTLINE = """(root) => {
  const outline = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data.trim() ? [node.data.trim().replace(/\\s+/g, " ")] : [];
    if (node.matches(".code > div")) return [];
    if (node.matches("pre")) return [["pre", node.textContent.trimEnd()]];
    const inside = [...node.childNodes].flatMap(outline);
    if (node.matches("div, li > p")) return inside;
    const tag = node.localName === "s" ? "del" : node.localName;
    return [[tag, node.getAttribute("href"), node.start ?? node.className, ...inside]];
  };
  return outline(root);
}"""
BOTH_OUTLINES = f"""(cases) => cases.map(([text, html]) => {{
  const [ours, theirs] = [element("div"), element("div", {{innerHTML: html}})];
  for (let end = text.length % 7; end <= text.length; end += 7) Markdown.show(ours, text.slice(0, end));
  return [ours, theirs].map({OUTLINE});
}})"""
PHRASES = [
    *["plain", "*em*", "**strong**", "***both***", "**a *b* c**", "*a **b** c*", "_em_", "__strong__", "~~gone~~"],
    *[
        "snake_case_name",
        "2 * 3 * 4",
        "a*b*c",
        "`x *y*`",
        "`` a`b ``",
        "\\*literal\\*",
        "&lt;b&gt; &#65;",
        "<i>tag</i>",
    ],
    *[
        "[link](https://example.com/a_(b))",
        "[**x**](https://example.com)",
        "<https://example.com>",
        "a[0][1]",
        "é 日本",
    ],
]
BLOCKS = [
    *[
        "{}",
        "{}\n{}",
        "# {}",
        "### {} ###",
        "{}\n===",
        "***",
        "> {}\n> {}",
        "> - {}\n>\n> > {}",
        "x\n\n    code\n      more",
    ],
    *["- {}\n- {}\n  - {}\n- {}", "3. {}\n\n   {}\n4. {}", "1) {}\n{}", "* {}\n\n  ```\n  a\n\n   b\n  ```\n* {}"],
    *["```py\n\tif *a*:\n```", "~~~~\n```\n~~~~", "| a | b |\n|:-:|--:|\n| {} | c \\| d |\n| {} |", "{}\n- {}"],
]


def test_markdown_agrees_with_markdown_it_however_it_arrives(open_page, server):
    choose = random.Random(1).choices
    oracle = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    blocks = [block.format(*(" ".join(choose(PHRASES, k=3)) for _ in range(4))) for block in choose(BLOCKS, k=240)]
    texts = ["\n\n".join(blocks[at : at + 3]) for at in range(0, len(blocks), 3)]
    cases = [[text, oracle.render(text).replace(' style="text-align:', ' class="')] for text in texts]
    outlines = open_page(server.url).evaluate(BOTH_OUTLINES, cases)
    for text, (ours, theirs) in zip(texts, outlines, strict=True):
        assert ours == theirs, text


def test_markdown_loads_nothing_and_bounds_its_nesting(open_page, server):
    page = open_page(server.url)
    show = "(text) => Markdown.show(byId('turns'), text)"
    page.evaluate(show, "![pic](http://localhost/a.png) [a](data:text/html,x) [b](/health) see http://localhost/c.")
    links = page.locator("#turns a").evaluate_all("(links) => links.map((a) => [a.href, a.rel])")
    assert links == [[f"http://localhost/{name}", "noopener noreferrer"] for name in ("a.png", "c")]
    assert page.locator("img").count() == 0
    for text in ["> " * 5000 + "x", "- " * 5000 + "x", "*a " * 3000 + "x" + " a*" * 3000, "[" * 9000 + "x"]:
        page.evaluate(show, text)
        assert "x" in page.locator("#turns").text_content()
        assert page.locator("#turns" + " *" * 100).count() == 0
