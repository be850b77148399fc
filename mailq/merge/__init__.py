"""Mail merge: one mail for each row of a table."""
