"""mailq imports the `jobs` module of each installed app."""

from django.contrib.auth.models import User

from mailq import Mail, job


@job
def ask_for_feedback(user_id: int):
    if user := User.objects.filter(pk=user_id, is_active=True).first():
        Mail.to(user.email).django_template("mail/feedback", user=user).queue(key=f"feedback:{user.pk}")
