import pytest

from sendledger import Email
from sendledger.content.templates import Template, read_template
from sendledger.core.errors import InputError
from sendledger.core.validation import freeze
from tests.support.plans import write_files

FILES = ("logo.png", "art/my logo.png", "brands/a.png", "private.png", "../outside.png")


@pytest.fixture
def render(tmp_path):
    def render(html, **context):
        files = {name: name for name in FILES} | {"subject.txt": "Hi", "body.html": html}
        write_files(tmp_path / "t", files)
        return Template("t", read_template(tmp_path / "t")).render(context)

    return render


@pytest.mark.parametrize(
    ("html", "file"),
    [
        ('<img src="logo.png"><img src="./logo.png?v=2">', "logo.png"),
        ("<IMG alt='a > b' SRC = logo.png>", "logo.png"),
        ('<img src="art/my%20logo.png">', "art/my logo.png"),
        ('<img src="art\\my logo.png">', "art/my logo.png"),
        ('<body background="logo.png">', "logo.png"),
        ('<img srcset="https://example.com/a,b.png 1x, logo.png 2x">', "logo.png"),
        ("<p style=\"background: url('logo.png')\">", "logo.png"),
        ('<style>p { background: url("art/my logo.png") }</style><p>', "art/my logo.png"),
        ("<style>@media print { p { background: url(logo.png) } }</style>", "logo.png"),
        ('<!--[if mso]><v:fill src="logo.png"/><![endif]-->', "logo.png"),
        ("<img src=\"{{ 'logo.png' if x else '' }}\">", "logo.png"),
        ('<img src="brands/{{ x }}.png">', "brands/a.png"),
    ],
)
def test_an_image_named_by_its_path_is_embedded_once(render, html, file):
    mail = render(html, x="a")
    [image] = mail.attachments
    assert image.content == file.encode()
    assert f"cid:{image.content_id}" in mail.html
    assert mail.html.count(".png") == mail.html.count("cid:") + mail.html.count("https:")
    freeze(Email(to=(), subject="a", html=mail.html, attachments=mail.attachments), "a@example.com")


@pytest.mark.parametrize(
    "html",
    [
        '<img src="https://example.com/logo.png"><img src="//example.com/a"><img src="">',
        '<img src="data:image/png;base64,AAAA"><img src="cid:given-by-the-caller">',
        '<!-- <img src="gone.png"> --><p title="src=logo.png">src="logo.png" url(logo.png)</p>',
        '<base href="https://example.com/"><img src="logo.png">',
        '<p style="behavior:url(#default#VML);src:url(font.woff)">',
    ],
)
def test_what_is_no_image_of_the_templates_is_left_alone(render, html):
    assert render(html)[2:] == (html, ())


@pytest.mark.parametrize(
    ("html", "x", "words"),
    [
        ('<img src="gone.png">', "", "'gone.png' is not one of the template's"),
        ('<img src="logo.bmp">', "", "Save it as PNG"),
        ('<img src="../outside.png">', "", "outside the template's folder"),
        ('<img src="C:\\logo.png">', "", "outside the template's folder"),
        ('<img src="file:///logo.png">', "", "outside the template's folder"),
        ('<img src="{{ x }}">', "private.png", "needs a fixed start"),
        ('<img src="{{ x }}.png">', "private", "needs a fixed start"),
        ('<img src="brands/{{ x }}.png">', "../private", "outside the template's folder"),
    ],
)
def test_an_image_that_cannot_be_embedded_is_an_error(render, html, x, words):
    with pytest.raises(InputError, match=words):
        render(html, x=x)


def test_a_link_out_of_the_folder_is_not_followed(render, tmp_path):
    (tmp_path / "t").mkdir()
    (tmp_path / "t/link.png").symlink_to(tmp_path / "outside.png")
    with pytest.raises(InputError, match="not one of the template's"):
        render('<img src="link.png">')


def test_a_cells_text_attaches_nothing(render):
    mail = render('<img src="cid:{{ a }}" alt="{{ b }}">{{ b }}', a="logo", b="cid:private.png")
    assert [image.filename for image in mail.attachments] == ["logo.png"]


def test_a_background_that_is_only_a_word_is_not_a_missing_image():
    html = '<table background="none"><tr><td background="white">Hi</td></tr></table>'
    mail = Template("t", {"subject.txt": "Hi", "body.html": html}).render({})
    assert 'background="white"' in mail.html
