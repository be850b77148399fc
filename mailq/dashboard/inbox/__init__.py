"""The development inbox: an SMTP server that passes nothing on, and pages that show what it got."""
