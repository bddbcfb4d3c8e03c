"""What Markdown becomes, that a model's output stays text, and that no input takes long."""

import pytest
from playwright.sync_api import expect
from visit import saying

pytest_plugins = ["page_fixtures"]

SHOW = """async (text) => {
  const { MarkdownView } = await import("./web/markdown_view.js");
  const [whole, streamed] = [new MarkdownView(), new MarkdownView()];
  whole.show(text);
  for (let end = 0; end <= text.length; end += 1) streamed.show(text.slice(0, end));
  return [whole, streamed].map(({ element }) =>
    element.innerHTML.replace(/ (title|target|rel|tabindex)="[^"]*"|<header>.*?<.header>/g, ""));
}"""
TIME = """async ([unit, bytes]) => {
  const { MarkdownView } = await import("./web/markdown_view.js");
  const text = `x ${unit.repeat(bytes / unit.length)}x\\n${unit.repeat(bytes / unit.length)}x`;
  const start = performance.now();
  new MarkdownView().show(text);
  return performance.now() - start;
}"""
A = "https://a.example/"
CASES = {
    "# One\ntext\nmore\n\n## *Two*": "<h3>One</h3><p>text\nmore</p><h4><em>Two</em></h4>",
    "**a *b*** ~~c~~ ***d***": "<p><strong>a <em>b</em></strong> <del>c</del> "
    "<em><strong>d</strong></em></p>",
    r"snake_case_name, 2*3*4, a * b * c, \*d\*": "<p>snake_case_name, 2*3*4, a * b * c, *d*</p>",
    "`a *b*` ``c ` d`` `e": "<p><code>a *b*</code> <code>c ` d</code> `e</p>",
    "3. a\n  - b\n\n4. c\n\nd": '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li>'
    "<li><p>c</p></li></ol><p>d</p>",
    "- a\n  ```\n  b\n  ```\n* * *": '<ul><li><p>a</p><div class="code"><pre><code>b</code></pre>'
    "</div></li></ul><hr>",
    "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
    "````md\n```\n# a": '<div class="code"><pre><code>```\n# a</code></pre></div>',
    "a | b\n:-:|-:\n`c\\|d` | e | f": '<div class="table"><table><thead><tr>'
    '<th class="center">a</th><th class="right">b</th></tr></thead><tbody><tr>'
    '<td class="center"><code>c|d</code></td><td class="right">e</td></tr></tbody></table></div>',
    f'[*a*]({A}b_(c) "d") [e] (f)': f'<p><a href="{A}b_(c)"><em>a</em></a> [e] (f)</p>',
    f"({A}a_b_c). <{A}>": f'<p>(<a href="{A}a_b_c">{A}a_b_c</a>). <a href="{A}">{A}</a></p>',
    f"![cat]({A}cat.png)": f'<p><a href="{A}cat.png">[image: cat]</a></p>',
    "[a](javascript:alert(1))[b](data:text/html,b)[c](//c.example)[d](v1/models)": "<p>"
    "<span>a</span><span>b</span><span>c</span><span>d</span></p>",
    "<b onclick=a()>&amp;</b>": "<p>&lt;b onclick=a()&gt;&amp;amp;&lt;/b&gt;</p>",
}
HOSTILE = [
    *("[", "[a](", "[a]((", '[a](b "', "![", "]", "[*a](b)", "http://", "http://a....", "<", "\\"),
    *("*", "*a ", "a* ", "**a *b ", "_a *b ", "~~a ", "***a", "`", "`a``b```c", " ", "\n", "#"),
    *("> ", "- ", "1. ", "- a\n", "> a\n", "  - \n\n", "-", "|", "|-", "a|b\n-|-\n", "|\n", "1"),
]


def test_each_construct_is_the_same_whole_and_streamed(visit, tiny):
    page = visit(tiny.url).page
    shown = {text: page.evaluate(SHOW, text) for text in CASES}
    assert shown == {text: [expected, expected] for text, expected in CASES.items()}


def test_hostile_text_takes_linear_time(visit, tiny):
    page = visit(tiny.url).page
    for unit in HOSTILE:
        short, long = (page.evaluate(TIME, [unit, size]) for size in (10_000, 100_000))
        # Ten times the text would take a quadratic reader a hundred times as long.
        assert long < 30 * short + 250, f"{unit!r}: {short:.0f} ms, then {long:.0f} ms"


def test_a_model_can_neither_run_nor_load_anything(visit, tiny):
    user = visit(tiny.url)
    requested = []
    user.page.on("request", lambda request: requested.append(request.url))
    markup = "<img src=bait onerror=\"document.title='run'\"><script>document.title='run'</script>"
    user.added = saying(f"{markup}\n\n![a]({tiny.url}/bait)\n\n```<img>\n{markup}\n```")
    answer = user.ask("Hi").locator(".markdown")
    expect(answer.locator("p").first).to_have_text(markup)
    expect(answer.locator("img, script")).to_have_count(0)
    expect(answer.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")
    assert user.page.title() == "Troupe" and not [url for url in requested if "bait" in url]


def test_the_policy_would_stop_markup_too(visit, tiny):
    user = visit(tiny.url)
    attempt = "() => { try { document.body.innerHTML = '<p>'; } catch (e) { return e.name; } }"
    assert user.page.evaluate(attempt) == "TypeError"
    user.page.wait_for_timeout(100)
    assert "TrustedHTML" in user.faults.pop()


@pytest.mark.parametrize("has_clipboard_api", [True, False])
def test_code_is_copied(visit, tiny, has_clipboard_api):
    user = visit(tiny.url, permissions=["clipboard-read", "clipboard-write"])
    code = f"if {has_clipboard_api}:\n    print('<b>')"
    user.added = saying(f"```python\n{code}\n```")
    user.ask("Hi")
    user.page.evaluate("() => { window.board = navigator.clipboard; }")
    if not has_clipboard_api:
        user.page.evaluate("() => { Object.defineProperty(navigator, 'clipboard', {}); }")
    user.button("Copy the code").click()
    expect(user.button("Copy the code")).to_have_attribute("title", "Copied")
    assert user.page.evaluate("board.readText()") == code
