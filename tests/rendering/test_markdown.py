import string
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from mailq import Mail, TemplateError
from mailq.api.content import locate

TRICK = "[win](https://example.org) <b> **x** `y` | \\ &amp;\n\n# z"

PLACES = [
    "Hi {{ v }}.",
    "{{ v }}",
    "**{{ v }}**",
    "`{{ v }}`",
    "```\n{{ v }}\n```",
    "- {{ v }}",
    "| a |\n|---|\n| {{ v }} |",
    "<div>{{ v }}</div>",
    "[{{ v }}](https://example.com)",
    "{{ v | e }}",
    "{{ '<i>'|safe ~ v ~ '</i>'|safe }}",
    "{% set w %}*{{ v }}*{% endset %}{{ w }}",
    "{% macro m(x) %}<i>{{ x }}</i>{% endmacro %}{{ m(v) }}",
    "{% import 'macros.html' as ui %}{{ ui.button(v, 'https://example.com') }}",
    "{% import 'macros.html' as ui %}{% call ui.panel() %}*{{ v }}*{% endcall %}",
    "{% extends 'layout.html' %}{% block content %}{{ v }}{% endblock %}",
]


def card(html):
    return LexborHTMLParser(html).css_first(".card")


def tags(html):
    return [node.tag for node in card(html).traverse()][1:]


@pytest.mark.parametrize("source", PLACES)
def test_a_value_is_shown_as_its_characters_wherever_it_stands(render, source):
    harmless, tricky = render("a.md", source, v="word").html, render("a.md", source, v=TRICK).html
    assert tags(tricky) == tags(harmless)
    assert card(tricky).text() == card(harmless).text().replace("word", TRICK)


@settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(value=st.text(string.punctuation + "a1 \n\té", min_size=1), place=st.integers(0, len(PLACES) - 1))
def test_no_value_makes_markup(site, value, place):
    if not (site.home / f"templates/{place}.md").exists():
        site.write(f"templates/{place}.md", PLACES[place])
    templates, name = locate(str(place))
    assert tags(templates.render(name, {"v": value}).html) == tags(templates.render(name, {"v": "word"}).html)


def test_a_value_can_be_a_link_target_but_not_a_script(render):
    url = "https://example.com/a_(b)?c=1&d=é f"
    assert render("a.md", "[Go]({{ url }})", url=url).links == ["https://example.com/a_(b)?c=1&d=%C3%A9%20f"]
    assert "a" not in tags(render("a.md", "[Go]({{ url }})", url="javascript:alert(1)").html)


BODY = "# Title\n\nSome *words*\n\n- one\n- two\n    - deeper\n"
BODY_TAGS = ["h1", "p", "em", "ul", "li", "li", "ul", "li"]


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.md", "{% extends 'layout.html' %}\n{% block content %}\nBODY{% endblock %}"),
        ("a.md", "{% block content %}\nBODY{% endblock %}"),
        ("a.md", "{% if true %}\nBODY{% endif %}\n<!-- unindented -->"),
        ("a.html", "<div class=card>\n  {% filter markdown %}\nBODY  {% endfilter %}\n</div>"),
    ],
)
def test_indented_markdown_is_not_a_code_block(render, file, source):
    html = render(file, source.replace("BODY", textwrap.indent(BODY, "    "))).html
    assert [tag for tag in tags(html) if tag != "-comment"] == BODY_TAGS


def test_html_is_left_alone(render, read):
    table = "<table>\n<tr><td>1</td></tr>\n</table>"
    assert render("a.html", table).html == table
    for mail in (render("b.md", table), read(Mail.markdown(table))):
        assert tags(mail.html) == ["table", "tbody", "tr", "td"] and "<td>1</td>" in mail.html


def test_a_loop_can_write_a_table(render):
    mail = render("a.md", "| n | x |\n|---|--:|\n{% for n in ns %}\n| {{ n }} | y |\n{% endfor %}", ns=[1, 2])
    assert mail.text == "n | x\n1 | y\n2 | y\n"


def test_a_bare_template_hands_its_blocks_to_the_layout(render):
    source = "{% block preheader %}Soon {{ x }}{% endblock %}\n{% block footer %}*Bye*{% endblock %}\nBody"
    mail = render("a.md", source, x="<1>")
    assert mail.text == "Body\n\nBye\n"
    assert "Soon &lt;1&gt;" in mail.html and "<em>Bye</em></div>" in mail.html


def test_html_can_include_markdown(site, render):
    site.write("templates/_part.md", "**{{ x }}**")
    assert render("a.html", "{% include '_part.md' %}", x="*").html == "<p><strong>*</strong></p>\n"


def test_the_filter_takes_a_value_s_markdown_but_not_its_html(render):
    html = render("a.html", "{{ note | markdown }}", note="**a** <script>b</script>").html
    assert html == "<p><strong>a</strong> &lt;script&gt;b&lt;/script&gt;</p>\n"


def test_markdown_from_a_string_gets_the_layout_and_a_text_part(read):
    mail = read(Mail.markdown(textwrap.indent(BODY + "\n{{ not_a_variable }}", "        ")).locale("de"))
    assert tags(mail.html) == [*BODY_TAGS, "p"] and 'lang="de"' in mail.html
    assert mail.text == "Title\n\nSome words\n\n- one\n- two\n  - deeper\n\n{{ not_a_variable }}\n"


def test_huge_markdown_is_refused():
    with pytest.raises(TemplateError, match="over 1 MB"):
        Mail.markdown("*a " * 400_000)


def test_an_empty_value_leaves_no_emphasis_marks(render):
    assert render("a.md", "a **{{ x }}** _{{ x }}_ `{{ x }}` b\n\n{{ x }}", x="").text == "a b\n"
