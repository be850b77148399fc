from django.contrib.auth.forms import UserCreationForm
from django.core.mail import send_mail
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from mailq import Queue
from shop.jobs import AskForFeedback


class SignupForm(UserCreationForm):
    class Meta(UserCreationForm.Meta):
        fields = ("username", "email")


def signup(request):
    form = SignupForm(request.POST or None)
    form.fields["email"].required = True
    if not form.is_valid():
        return render(request, "signup.html", {"form": form})
    with transaction.atomic():  # the user, the mail and the job are all saved, or none is
        user = form.save()
        send_mail("Welcome", f"Hello {user.username}, you're in.", None, [user.email])
        Queue.push(AskForFeedback, {"user": user.pk})
    return HttpResponse("Check your inbox.")


urlpatterns = [path("", signup)]
