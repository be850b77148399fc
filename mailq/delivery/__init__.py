"""Where mail meets jobs: the job that sends a mail, and the relay that it goes by."""
