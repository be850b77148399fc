"""Mail as other programs write it."""

from itertools import count

_boundaries = count()


def text_part(text, subtype="plain"):
    return f"Content-Type: text/{subtype}; charset=utf-8\r\n\r\n{text}".encode()


def multipart(subtype, *parts):
    boundary = b"b%d" % next(_boundaries)
    head = b"Content-Type: multipart/%b;  boundary=%b\r\n\r\n" % (subtype.encode(), boundary)
    return head + b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts) + b"--%b--\r\n" % boundary


PICTURE = (
    b"Content-Type: image/gif\r\nContent-ID: <dot>\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    b"R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
)
INVITATION = "\r\n".join(
    [
        "BEGIN:VCALENDAR",
        "METHOD:REQUEST",
        "BEGIN:VEVENT",
        "SUMMARY:Review\\, pa\r\n rt 2",
        "DTSTART;TZID=Europe/Berlin:20270201T090000",
        "DURATION:PT1H30M",
        "LOCATION:Room 4",
        "DESCRIPTION:Bring the figures.",
        "ORGANIZER;CN=Zoë:mailto:zoe@example.org",
        "ATTENDEE;PARTSTAT=ACCEPTED:mailto:ann@example.com",
        "END:VEVENT",
        "END:VCALENDAR\r\n",
    ]
).encode()
# With spacing and a long line that a parser would not write back the same.
ATTACHED = b"Subject:Your order\r\nX-Long:   %b\r\n%b" % (
    b"word " * 40,
    multipart("mixed", text_part("Grüße\r\nFrom here"), b"Content-Type: text/calendar\r\n\r\n" + INVITATION),
)
