"""Inlining changes nothing that a client would have shown. Chromium compares each element's style before and after."""

import random
import re
from pathlib import Path

import pytest

from mailq import TemplateError
from mailq.api.content import locate
from mailq.rendering import inliner
from tests.support.seeded import SCALE

SAMPLES = Path(__file__).parent / "samples"

# Each document goes into a frame of each width. A box's size is in its computed style, so layout is compared too.
DIFFERENCES = """async ([pairs, names]) => {
  const styles = (frame, html) => {
    const page = frame.contentDocument
    page.open(), page.write(html), page.close()
    return [360, 900].flatMap(width => {
      frame.width = width
      return [...page.querySelectorAll("html, body, body *:not(style)")].flatMap((element, number) => {
        const style = frame.contentWindow.getComputedStyle(element)
        return (names ?? [...style].filter(name => !name.startsWith("--"))).map(
          name => `${width}px, element ${number} <${element.localName}>, ${name}: ${style.getPropertyValue(name)}`)
      })
    })
  }
  const frame = document.body.appendChild(document.createElement("iframe"))
  const found = pairs.map(([before, after]) => {
    const [old, now] = [styles(frame, before), styles(frame, after)]
    if (!old.length || old.length != now.length) return ["the elements differ"]
    return old.flatMap((line, at) => line == now[at] ? [] : [`${line} became ${now[at].split(": ").pop()}`]).slice(0, 5)
  })
  frame.remove()
  return found
}"""


def as_outlook_reads_it(html):
    """With its conditional comments opened, what is hidden from it taken out, and no media queries."""
    html = re.sub(r"<!--\[if !mso\]><!-->.*?<!--<!\[endif\]-->|<!\[if !mso\]>.*?<!\[endif\]>", "", html, flags=re.S)
    return re.sub(r"<!--\[if [^\]]*\]>|<!\[endif\]-->", "", html).replace("@media", "@unknown")


def while_hovering(html):
    return html.replace(":hover", ":not(.none)")


@pytest.mark.parametrize("name", ["columns", "outlook", "modern"])
def test_a_template_looks_the_same(page, name):
    before = re.sub(r"\{# .*? #\}", "", (SAMPLES / f"{name}.html").read_text())
    templates, name = locate(SAMPLES / f"{name}.html")
    after = templates.render(name, {}).html
    assert after.count(' style="') > before.count(' style="') + 2
    pairs = [(view(before), view(after)) for view in (str, as_outlook_reads_it, while_hovering)]
    for scheme in ("light", "dark") if "prefers-color-scheme" in before else ("light",):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(DIFFERENCES, [pairs, None]) == [[], [], []]


@pytest.mark.parametrize(
    "before",
    [
        "<style>:root{--a:1em;--b:2}p{margin:var(--a)var(--a)0;top:calc(var(--a)*var(--b));left:var(--b)px}</style><p>",
        r"""<style>p{font-family:"A b",'C "d';content:"a&amp;b"}</style><p>""",
        """<style>p{content:"&lt;";top:var(--a,0)}</style><p style="font-family:'A&amp;B';quotes:'&amp;lt;' '>'">""",
    ],
)
def test_minified_variables_and_quoted_values_keep_their_meaning(page, render, before):
    after = render("a.html", before).html
    assert "<p>" not in after
    assert page.evaluate(DIFFERENCES, [[(before, after)], None]) == [[]]


def test_the_comparison_sees_a_difference(page):
    before = "<style>p{top:0}@media (max-width:500px){p{top:1px}}</style><p>"
    assert page.evaluate(DIFFERENCES, [[(before, before.replace("<p>", '<p style="top:0">'))], ["top"]]) == [
        ["360px, element 2 <p>, top: 1px became 0px"]
    ]


def any_document(rng):
    def declarations():
        n = rng.randint
        choices = [f"color:#00000{n(1, 9)}", f"color:rgba(0,{n(1, 9)},0,.5)", f"margin:{n(1, 9)}px", "color:var(--a)"]
        choices += [f"margin-top:{n(1, 9)}px", f"border:{n(1, 9)}px solid", f"border-top-width:{n(1, 9)}px"]
        choices += [f"font:{n(9, 19)}px/{n(9, 19)}px serif", f"line-height:{n(9, 19)}px", f"--a:#0{n(1, 9)}0"]
        return ";".join(one + rng.choice(["", "", "", " !important"]) for one in rng.sample(choices, n(1, 3)))

    def rule():
        selectors = ["p", ".a", ".b", "p.a", "#x", "div p", ".a .b", "*", ".a:hover", "div:hover p", "p:first-child"]
        text = f"{','.join(rng.sample(selectors, rng.randint(1, 2)))}{{{declarations()}}}"
        around = ["", "", "", "", "@media (max-width:500px)", "@media (min-width:500px)", "@layer a", "@layer b"]
        return f"{at}{{{text}}}" if (at := rng.choice(around)) else text

    def attributes():
        return rng.choice(["", " class=a", " class=b", ' class="a b"', " id=x"]) + rng.choice(
            ["", "", f' style="{declarations()}"']
        )

    body = f"<div{attributes()}><p{attributes()}>a</p><p{attributes()}>b</p></div><p{attributes()}>c</p>"
    return f"<!DOCTYPE html><style>:root{{--a:#123}}{''.join(rule() for _ in range(rng.randint(2, 8)))}</style>{body}"


def test_any_mix_of_rules_looks_the_same(page):
    documents = [any_document(random.Random(seed)) for seed in range(100 * SCALE)]
    pairs = [(view(html), view(inliner.inline(html).html)) for html in documents for view in (str, while_hovering)]
    names = ["color", "margin-top", "margin-left", "border-top-width", "border-left-width", "font-size", "line-height"]
    found = page.evaluate(DIFFERENCES, [pairs, names])
    assert [(*pair, lines) for pair, lines in zip(pairs, found, strict=True) if lines] == []


@pytest.mark.parametrize(
    ("css", "style", "staying"),
    [
        ("p{display:none !important}", "display: none;", "p { display: none !important; }"),
        ("p{color:#111;color:rgba(0,0,0,.5)}", "color: #111;color: rgba(0,0,0,.5);", ""),
        ("p{width:90px}.a{width:50vw}", "width: 90px;width: 50vw;", ""),
        ("p{color:red}.a{color:#111}", "color: #111;", ""),
        ("p{top:0}p:hover{top:1px;left:0}", "top: 0;", "p:hover { top: 1px !important; left: 0; }"),
        ("p{font-family:'A B'}", "font-family: 'A B';", ""),
        (":root{--ink:#111}p{color:var(--ink)}", "color: #111", ":root { --ink: #111; }"),
        ("p{color:var(--none, #222)}", "color: #222", ""),
        ("p{--a:var(--b);--b:var(--a);top:var(--a, 1px)}", "top: 1px", "p { --a: var(--b); --b: var(--a); }"),
    ],
)
def test_what_a_client_that_reads_no_stylesheet_gets(render, css, style, staying):
    html = render("a.html", f"<style>{css}</style><p class=a>x").html
    assert f'<head>{staying and f"<style>{staying}</style>"}</head><body><p class="a" style="{style}">x' in html


def test_a_variable_that_changes_in_dark_mode_has_a_fallback(render):
    css = ":root{--ink:#111}p{color:var(--ink)}@media (prefers-color-scheme:dark){:root{--ink:#eee}}"
    assert 'style="color: #111;color: var(--ink, #111)"' in render("a.html", f"<style>{css}</style><p>x").html


def test_variables_cannot_make_a_huge_value(render):
    css = "".join(f"--v{n + 1}:var(--v{n}) var(--v{n});" for n in range(40))
    with pytest.raises(TemplateError, match="once its variables are filled in"):
        render("a.html", f"<style>p{{--v0:1px;{css}top:var(--v40)}}</style><p>")


def test_a_stylesheet_can_opt_out(render):
    ignored, kept = (
        '<style data-css-inline="ignore">p{top:0}</style>',
        '<style data-css-inline="keep">p{left:0}</style>',
    )
    assert f'{ignored}{kept}</head><body><p style="left: 0;">' in render("a.html", f"{ignored}{kept}<p>").html


@pytest.mark.parametrize("kind", ["text/x", "text/less", "text/css; charset=utf-8", " text/css"])
def test_a_style_element_that_browsers_ignore_changes_nothing(render, kind):
    ignored = f'<style type="{kind}">p{{top:0;left:1px;right:var(--a)}}</style>'
    used = '<style type="TEXT/css">p{left:0}</style><style type="">p{bottom:0}</style>'
    assert f'{ignored}</head><body><p style="left: 0;bottom: 0;">' in render("a.html", f"{used}{ignored}<p>").html


@pytest.mark.parametrize(("kind", "is_css"), [("text/less", False), ("text/CSS; charset=utf-8", True), ("", True)])
def test_a_link_is_inlined_only_if_its_type_is_css(site, render, kind, is_css):
    site.write("templates/a.css", "p{top:0}")
    html = render("a.html", f'<link rel="stylesheet" type="{kind}" href="a.css"><p>').html
    assert ('<p style="top: 0;">' in html) == is_css


def test_text_that_looks_like_css_stays_text(render):
    text = ' style="color:var(--a)" <style>p{top:1px}</style>'
    source = "<title><style>p{left:0}</style></title><!-- <style>p{left:0}</style> --><style>p{--a:red}</style>"
    mail = render("a.html", source + '<p title="<style>">{{ text }}', text=text)
    assert mail.text == text.strip() + "\n" and 'style="left' not in mail.html


def test_an_escape_in_css_cannot_end_the_stylesheet(render):
    assert render("a.html", r'<style>.none{content:"\3c/style>b"}</style>a').text == "a\n"


def test_an_inliner_that_orders_rules_differently_is_refused(monkeypatch):
    real = inliner._new_matcher
    monkeypatch.setattr(inliner, "_new_matcher", lambda selectors: real(reversed(selectors)))
    with pytest.raises(TemplateError, match="this version of css-inline"):
        inliner._check_css_inline.__wrapped__()
