"""The pages: the dashboard, the development inbox, and /metrics and /healthz."""
