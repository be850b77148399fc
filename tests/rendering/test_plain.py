import pytest

from mailq import TemplateError


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<h1>A</h1>\n<p>b\n  <b>c</b>, d&nbsp;&amp; e</p><div>f</div><div>g</div>", "A\n\nb c, d & e\n\nf\ng"),
        ("a<br>b<br> <br>c<hr>d", "a\nb\n\nc\n\n---\n\nd"),
        ('<a href="https://x.example/?a=1&amp;b=2"> Go </a>now', "Go (https://x.example/?a=1&b=2) now"),
        ('<a href="https://x.example/">https://x.example</a>', "https://x.example"),
        ('<a href="mailto:a@x.example">a@x.example</a> <a href="#top">Top</a>', "a@x.example Top"),
        (
            '<a href="https://x.example"><img alt="Shop"></a><a href="https://y.example"><img></a>',
            "Shop (https://x.example) https://y.example",
        ),
        ('<a href="https://x.example/a b"><b><img alt=""></b></a>.<img>', "https://x.example/a%20b ."),
        ('<a href="https://x.example" title="Shop"><table><tr><td><img></table></a>', "Shop (https://x.example)"),
        ('<a href="https://x.example"></a><a href="#top"><img></a>a', "a"),
        ('<p style="white-space: pre-wrap">a\n  <b>b\n\nc</b></p><p>d\ne', "a\n  b\n\nc\n\nd e"),
        ('<div style="white-space:pre-line">a   b\n  c <i style="white-space:normal">d\ne</i></div>', "a b\nc d e"),
        ("<style>td{white-space:pre}</style><table><tr><td>To<td>a\nb</table>", "To | a\nb"),
        ('<a href="https://x.example"><table><tr><td>Go</td></tr></table></a>', "Go (https://x.example)"),
        ("<ul><li>a<ol start=9><li>b<br>c<li>d</ol><li><p>e</p></ul>", "- a\n  9. b\n     c\n  10. d\n- e"),
        ("<table><tr><th>A<th>B<tr><td>1<td><div>2</div></table>", "A | B\n1 | 2"),
        ("<table><tr><td><p>Tea</p><td><p>$4</p></table>", "Tea | $4"),
        ("<table><tr><td>1<td><td>3</table>", "1 | | 3"),
        ("<table><tr><td>&nbsp;<td><h2>A</h2><p>b</p><td><p>c</p></table>", "A\n\nb\n\nc"),
        ("<blockquote><p>a</p><p>b</p></blockquote>", "> a\n>\n> b"),
        ("<P title='a > <b>'>1 < 2 &amp;lt; &eacute;<IMG alt='\"x\"'><p>b<svg><text>s</svg>", '1 < 2 &lt; é"x"\n\nb'),
        ("<table><tr><td><img><td><td>a<td>b<td><td></table>", "a | b"),
        (
            '<a href="https://a.example">A</a><a href="https://b.\nexample">B</a>.',
            "A (https://a.example) B (https://b.example).",
        ),
        ('<span style="display:block">a</span><span>b</span><button>c</button>d', "a\nb\nc\nd"),
        ("<s>$20</s> $10<sup>99</sup> on the 1<sup>st</sup>", "~~$20~~ $10^99 on the 1st"),
        ('<div style="max-height:0px; overflow:hidden">Preheader</div><p style="display : none">b</p>a', "a"),
        (
            '<p title="display:none">a<p style="display:none;display:block">b<p style="mso-display:none">c',
            "a\n\nb\n\nc",
        ),
        ('<p style="display:none !important;display:block">b</p><div hidden><basefont>h</div>a', "a"),
        ("<p>a &zwnj;&nbsp;&#847;&shy;<p>&#8203;<p>Auf&zwnj;lage 👩&zwj;💻", "a\n\nAuf\u200clage 👩\u200d💻"),
        ("<pre>a\n  b\n\n\tc</pre>", "a\n  b\n\n    c"),
        (
            '<title>t</title><style>s</style><p style="DISPLAY: none"><i hidden>x</i></p><!-- c --><script>y</script>a',
            "a",
        ),
    ],
)
def test_html_reads_as_text(render, html, text):
    assert render("a.html", html).text == text + "\n"


def test_what_a_class_hides_is_left_out(render):
    assert render("a.html", "<style>.pre { display: none }</style><p class=pre>Hidden</p>Shown").text == "Shown\n"


def test_endless_nesting_is_refused(render):
    with pytest.raises(TemplateError, match="nested too deeply"):
        render("a.html", "<style>p{top:0}</style>{{ x | safe }}", x="<div>" * 3000)


def test_styles_count_in_any_letter_case(render):
    html = '<p style="DISPLAY:NONE">Hidden</p><p style="WHITE-SPACE:pre-wrap">a\nb</p>'
    assert render("a.html", html).text == "a\nb\n"


def test_a_link_that_is_only_an_svg_keeps_its_url(render):
    html = '<a href="https://example.com/a" aria-label="Shop"><svg><text>x</text></svg></a> <svg></svg>'
    assert render("a.html", html).text == "Shop (https://example.com/a)\n"
