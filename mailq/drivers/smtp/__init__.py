"""SMTP: `connect` opens a `link`, `session` runs transactions on it, `replies` sorts the answers, `pool` shares."""
