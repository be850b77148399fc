"""mailq imports the `jobs` module of each installed app."""

from django.contrib.auth.models import User

from mailq import Job, Mail


class AskForFeedback(Job):
    def handle(self, data):
        if user := User.objects.filter(pk=data["user"], is_active=True).first():
            mail = Mail.to(user.email).subject("How is it going?").text(f"Tell us, {user.username}.")
            mail.queue(key=f"feedback:{user.pk}")
