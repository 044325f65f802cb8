"""The HTML part of an approval's mail. It says what the text does, with the link as a button.

Mail programs drop style sheets and know little CSS, hence the tables and the inline styles. It
loads nothing, so opening it tells nobody.
"""

from collections.abc import Iterable

from markupsafe import Markup

from engine_service.messages import catalogue

# `Markup.format` escapes each value that is not itself markup.
_PAGE = Markup("""\
<!doctype html>
<html lang="{language}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
</head>
<body style="margin:0;padding:24px 12px;background:#f5f7fa">
<table role="presentation" align="center" style="width:100%;max-width:560px;table-layout:fixed">
<tr><td style="padding:28px;border:1px solid #dde2e9;border-radius:8px;background:#ffffff;\
color:#1b2430;font:15px/1.5 system-ui,Arial,sans-serif;word-wrap:break-word">
<h1 dir="auto" style="margin:0 0 16px;font-size:21px;line-height:1.3">{title}</h1>
{description}{sentences}<table role="presentation" cellspacing="0" style="margin-top:20px"><tr>
<td bgcolor="#1d5fa8" style="padding:0;border-radius:6px"><a href="{link}" style="display:block;\
border:solid #1d5fa8;border-width:12px 24px;border-radius:6px;color:#ffffff;font-weight:bold;\
text-decoration:none">{button}</a></td>
</tr></table>
</td></tr>
</table>
</body>
</html>
""")
# Set off by a rule, so that nobody takes a flow's words for the engine's.
_DESCRIPTION = Markup(
    '<p dir="auto" style="margin:0 0 20px;padding-left:12px;border-left:3px solid #dde2e9;'
    'white-space:pre-wrap">{}</p>\n'
)
_SENTENCE = Markup('<p style="margin:0 0 8px;color:#566272">{}</p>\n')


def approval_html(
    language: str, title: str, description: str, sentences: Iterable[str], link: str
) -> str:
    lines = Markup("<br>").join(description.splitlines())
    page = _PAGE.format(
        language=language,
        title=title,
        description=_DESCRIPTION.format(lines) if lines else "",
        sentences=Markup().join(_SENTENCE.format(each) for each in sentences if each),
        link=link,
        button=catalogue(language)["mail"]["button"],
    )
    return str(page)
