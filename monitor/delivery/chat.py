"""Messages for Slack, Teams and Discord, in which a name can never mention, link or format."""

from collections import Counter
from collections.abc import Iterable, Sequence

from fastpath.base.text import printable
from fastpath.monitor.delivery.announcement import Announcement

FORMATS = ("slack", "teams", "discord")
SLACK_DETAILED_ALERTS = 5
SLACK_TEXT_CHARACTERS = 3000
TEAMS_TEXT_BYTES = 6000  # for all of a card's alerts; a message may have 28 KB, as JSON
DISCORD_TEXT_BYTES = 4000  # for all of a message's embeds; one may have 4,096, and all 6,000

_DISCORD_COLOURS = {"critical": 0xD83C3E, "warning": 0xF0B232, "resolved": 0x23A55A}


def slack_body(alerts: Sequence[Announcement]) -> object:
    """Untrusted text goes only in `plain_text`, where nothing mentions, links or formats."""
    blocks: list[object] = []
    for alert in alerts[:SLACK_DETAILED_ALERTS]:
        markup = " · ".join(
            f"<{_escaped(url).replace('|', '%7C')}|{title}>" for title, url in alert.links.items()
        )
        blocks.append(_section(_lines(alert)))
        if markup:
            element = {"type": "mrkdwn", "text": markup, "verbatim": True}
            blocks.append({"type": "context", "elements": [element]})
    rest = [alert.headline for alert in alerts[SLACK_DETAILED_ALERTS:]]
    blocks += [_section(rest[start : start + 10]) for start in range(0, len(rest), 10)]
    if len(alerts) == 1:
        text = f"{alerts[0].headline}\n{alerts[0].annotations.get('summary', '')}"
    else:
        counts = Counter(alert.status for alert in alerts)
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        text = f"fastpath alerts on {alerts[0].labels['host']}: {tally}"
        blocks.insert(0, _section([text]))
    return {"text": _escaped(text), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def teams_body(alerts: Sequence[Announcement]) -> object:
    """An Adaptive Card. Untrusted text goes only in a TextRun, which takes no Markdown."""
    body: list[object] = []
    for alert in alerts:
        for number, line in enumerate(_fitted(alert, TEAMS_TEXT_BYTES // len(alerts))):
            run = {"type": "TextRun", "text": line, "weight": "default" if number else "bolder"}
            body.append({"type": "RichTextBlock", "inlines": [run], "separator": not number})
        actions = [
            {"type": "Action.OpenUrl", "title": title, "url": url}
            for title, url in alert.links.items()
        ]
        if actions:
            body.append({"type": "ActionSet", "actions": actions})
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body, "msteams": {"width": "Full"}}
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}


def discord_body(alerts: Sequence[Announcement]) -> object:
    """Untrusted text goes only in a code block, with no backtick that could end it."""
    embeds = []
    room = DISCORD_TEXT_BYTES // len(alerts)
    for alert in alerts:
        state = alert.labels["severity"] if alert.status == "firing" else "resolved"
        links = [f"{title}: <{url}>" for title, url in alert.links.items()]
        footer = cut("\n".join(links), room // 2)
        text = "\n".join(_fitted(alert, room - len(footer.encode()))).replace("`", "'")
        embeds.append(
            {
                "title": f"[{state.upper()}] {alert.labels['alertname']}",
                "description": f"```\n{text}\n```\n{footer}",
                "color": _DISCORD_COLOURS[state],
            }
        )
    return {"embeds": embeds, "allowed_mentions": {"parse": []}}


def one_line(text: str) -> str:
    """A name with a line break in it must not pass for a line of ours."""
    return printable(" ".join(text.split()))


def cut(text: str, limit: int) -> str:
    """To bytes of UTF-8, which are never fewer than the characters that a vendor counts."""
    encoded = text.encode()
    return text if len(encoded) <= limit else encoded[: limit - 3].decode(errors="ignore") + "…"


def _lines(alert: Announcement) -> list[str]:
    notes = dict(alert.annotations)
    if "culprit_notes" in notes:
        notes["culprit"] += " ({})".format(notes["culprit_notes"].replace("\n", "; "))
    shown = ("culprit", "fix", "possible_causes") if alert.status == "firing" else ("resolution",)
    labels = {name: name.capitalize().replace("_", " ") for name in shown if name in notes}
    details = [f"{label}: {notes[name]}" for name, label in labels.items()]
    facts = notes.get("summary", "").removeprefix(alert.lead)
    return list(filter(None, [alert.headline, alert.lead, facts, *details]))


def _fitted(alert: Announcement, room: int) -> list[str]:
    """The alert's lines in `room` bytes. The longest are cut first, so that none is lost."""
    lines = [one_line(line) for line in _lines(alert)]
    order = sorted(range(len(lines)), key=lambda index: len(lines[index].encode()))
    for done, index in enumerate(order):
        lines[index] = cut(lines[index], room // (len(lines) - done))
        room -= len(lines[index].encode())
    return lines


def _section(lines: Iterable[str]) -> object:
    text = _escaped("\n".join(map(one_line, lines)))[:SLACK_TEXT_CHARACTERS]
    return {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}


def _escaped(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # Mattermost and others that take this format find mentions in bare text.
    for word in "channel", "here", "everyone", "all":
        text = text.replace(f"@{word}", f"@\N{ZERO WIDTH SPACE}{word}")
    return text
