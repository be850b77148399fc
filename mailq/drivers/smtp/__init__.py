"""SMTP: `connect` opens a `link`, a `session` runs each `transaction` on it, `replies` sorts, `pool` shares."""
