"""The reply table, against replies worded like those of well-known relays."""

import pytest

from mailq.drivers.smtp.replies import Reply, Stage, sort

# The stage, the verdict and the reply. A "!" marks what is plainly about one mailbox or message.
TABLE = """
# Gmail
MAIL DOUBTFUL  530 5.7.0 Authentication Required.
MAIL STALE     421 4.7.0 Try again later, closing connection. (MAIL)
DATA THROTTLED 550 5.4.5 Daily user sending limit exceeded.
DATA THROTTLED 550 5.7.1 Daily SMTP relay limit exceeded for user.
MAIL DOUBTFUL  550 5.7.0 Mail relay denied [192.0.2.1]. Invalid credentials for relay
DATA REFUSED!  552 5.3.4 Your message exceeded Google's message size limits.
DATA REFUSED   552 5.7.0 This message was blocked because its content presents a potential security issue.
DATA DEFERRED  451 4.3.0 Mail server temporarily rejected message.
RCPT REFUSED!  553 5.1.3 The recipient address <a b@example.org> is not a valid RFC 5321 address.
RCPT DEFERRED! 450 4.2.1 The user you are trying to contact is receiving mail too quickly.
RCPT DEFERRED! 452 4.2.2 The email account that you tried to reach is over quota.
RCPT OVERFLOW  452 4.5.3 Your message has too many recipients.
RCPT OVERFLOW  451 4.3.0 Multiple destination domains per transaction is unsupported.
# Microsoft 365
DATA CROWDED   432 4.3.2 Concurrent connections limit exceeded.
DATA THROTTLED 432 4.3.2 STOREDRV.ClientSubmit; sender thread limit exceeded
DATA THROTTLED 554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException
DATA THROTTLED 554 5.2.2 mailbox full; STOREDRV.Submission.Exception:QuotaExceededException
DATA DOUBTFUL  554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException.MapiExceptionSendAsDenied
DATA DOUBTFUL  554 5.2.252 SendAsDenied; app@example.org not allowed to send as other@example.org
DATA DOUBTFUL  550 5.7.60 SMTP; Client does not have permissions to send as this sender
MAIL DOUBTFUL  530 5.7.57 Client not authenticated to send mail.
MAIL DOUBTFUL  550 5.7.30 Basic authentication is not supported for Client Submission.
RCPT DOUBTFUL  550 5.1.8 Access denied, bad outbound sender
RCPT THROTTLED 451 4.7.500 Server busy. Please try again later
RCPT REFUSED!  550 5.1.10 RESOLVER.ADR.RecipientNotFound; Recipient not found by SMTP address lookup
RCPT REFUSED!  550 5.4.1 Recipient address rejected: Access denied.
# Amazon SES
DATA THROTTLED 454 Throttling failure: Maximum sending rate exceeded.
DATA THROTTLED 454 Throttling failure: Daily message quota exceeded.
DATA DOUBTFUL  554 Message rejected: Email address is not verified. The following identities failed the check
DATA DOUBTFUL  554 Message rejected: Sending paused for this account.
DATA DOUBTFUL  554 Access denied: User `arn:aws:iam::1:user/app' is not authorized to perform `ses:SendRawEmail'
DATA OVERFLOW  554 Transaction failed: Recipient count exceeds 50.
DATA REFUSED   554 Transaction failed: Illegal filename 'setup.exe'.
DATA REFUSED!  552 Message is too long.
MAIL DOUBTFUL  451 4.4.2 Timeout waiting for data from client.
# SendGrid and Mailgun
DATA DOUBTFUL  550 The from address does not match a verified Sender Identity.
MAIL DOUBTFUL  550 Unauthenticated senders not allowed
MAIL THROTTLED 451 Authentication failed: Maximum credits exceeded
RCPT THROTTLED 452 Too many recipients received this hour
RCPT DOUBTFUL  550 5.7.1 Relaying denied
DATA STALE     421 Domain example.org is not allowed to send: recipient limit exceeded
# Postfix
RCPT DOUBTFUL  454 4.7.1 <a@example.org>: Relay access denied
RCPT DOUBTFUL  554 5.7.1 <unknown[192.0.2.1]>: Client host rejected: Access denied
RCPT DOUBTFUL  550 5.1.0 <app@example.org>: Sender address rejected: User unknown in virtual mailbox table
RCPT DOUBTFUL  553 5.7.1 <app@example.org>: Sender address rejected: not owned by user app
RCPT REFUSED!  550 5.1.1 <a@example.org>: Recipient address rejected: User unknown in relay recipient table
RCPT DEFERRED! 450 4.1.2 <a@example.org>: Recipient address rejected: Domain not found
RCPT DEFERRED  450 4.2.0 <a@example.org>: Recipient address rejected: Greylisted
RCPT OVERFLOW  452 4.5.3 Error: too many recipients
RCPT THROTTLED 450 4.7.1 Error: too many recipients from 192.0.2.1
MAIL THROTTLED 450 4.7.1 Error: too much mail from 192.0.2.1
MAIL DOUBTFUL  452 4.3.1 Insufficient system storage
MAIL REFUSED!  552 5.3.4 Message size exceeds fixed limit
# Exim and qmail
RCPT DOUBTFUL  550 relay not permitted
RCPT DOUBTFUL  550 Sender verify failed
RCPT DOUBTFUL  550 Outgoing mail from "app@example.org" has been suspended.
RCPT DOUBTFUL  553 sorry, that domain isn't in my list of allowed rcpthosts (#5.7.1)
RCPT THROTTLED 550 Domain example.org has exceeded the max emails per hour (100/100) allowed.
RCPT REFUSED!  550 Unrouteable address
RCPT REFUSED!  550 No Such User Here
RCPT REFUSED!  550 Mailbox is full / Blocks limit exceeded / Inode limit exceeded
RCPT DEFERRED  451 Temporary local problem - please try later
MAIL STALE     421 too many messages in this connection
MAIL REFUSED!  552 Message size exceeds maximum permitted
# The words of an address decide nothing
RCPT REFUSED   550 <rate-limit.credits@throttle.example>: go away
"""


@pytest.mark.parametrize("row", [row for row in TABLE.strip().splitlines() if not row.startswith("#")])
def test_a_reply_is_sorted_by_whose_trouble_it_is(row):
    stage, verdict, code, text = row.split(maxsplit=3)
    result = sort(Reply(int(code), text), Stage[stage])
    assert result.kind.name + "!" * result.particular == verdict
    assert result.reply == f"{code} {text}"
