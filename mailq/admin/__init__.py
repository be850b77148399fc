"""The operator's side: status, actions, search, metrics, alerts and doctor."""
