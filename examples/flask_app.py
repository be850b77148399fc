"""Orders with Flask: a job makes the invoice and mails it. With MAIL_* set in a .env here, run these two:

flask --app flask_app run
mailq worker --app flask_app
"""

from flask import Flask, render_template_string, request

import mailq
from mailq import InvalidMail, Mail, Queue

app = Flask(__name__)


@Queue.around
def app_context(job):
    with app.app_context():  # for Flask's templates, configuration and extensions
        yield


@mailq.job
def send_invoice(email: str, item: str):
    html = render_template_string("<p>Thank you for buying {{ item }}.</p>", item=item)
    mail = Mail.to(email).subject("Your invoice").html(html).attach(f"1 x {item}\n".encode(), "invoice.txt")
    # A job can run again after a crash, and the key keeps its mail from going twice.
    mail.queue(key=f"invoice:{mailq.current_job().id}")


@app.post("/orders")
def order():
    email, item = request.form["email"], request.form["item"]
    Mail.to(email).subject("We have your order").text(f"{item} is on its way.").queue()
    return {"invoice": send_invoice.push(email, item)}, 202


@app.errorhandler(InvalidMail)
def invalid_mail(error):
    return {"error": str(error)}, 422
