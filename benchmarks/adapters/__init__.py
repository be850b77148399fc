"""Each system under measure, behind the verbs that `driver.py` calls. Each states its own tuning."""
