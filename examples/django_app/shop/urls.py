from django.contrib import admin
from django.contrib.auth.forms import UserCreationForm
from django.core.mail import send_mail
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import include, path

from shop.jobs import ask_for_feedback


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
        ask_for_feedback.push(user.pk)
    return HttpResponse("Check your inbox.")


urlpatterns = [
    path("", signup),
    path("admin/", admin.site.urls),  # with mailq's dashboard in it
    path("mail/", include("mailq.django.urls")),  # providers' webhooks and the unsubscribe pages
]
