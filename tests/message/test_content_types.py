import json

import pytest

TYPES = {
    "a.xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "A.DOCX": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "a.odt": "application/vnd.oasis.opendocument.text",
    "a.ics": "text/calendar",
    "a.webp": "image/webp",
    "a.pdf": "application/pdf",
    "a.csv": "text/csv",
    "a.unheard": "application/octet-stream",
}


@pytest.mark.parametrize("listed", [None, "application/x-odd xlsx pdf csv unheard\n"])
def test_the_machines_own_list_plays_no_part(site, listed):
    files = [str(site.write("mime.types", listed))] if listed else []
    code = f"""
import email, json, mimetypes
mimetypes.knownfiles[:] = {files}
from mailq import Mail
mail = Mail.to("ann@example.org")
for name in {list(TYPES)}:
    mail = mail.attach(b"x", name)
parts = email.message_from_bytes(mail.as_bytes()).walk()
print(json.dumps({{part.get_filename(): part.get_content_type() for part in parts if part.get_filename()}}))
"""
    assert json.loads(site.python("-c", code).stdout) == TYPES
