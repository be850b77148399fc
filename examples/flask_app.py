"""Orders with Flask: a job makes the invoice and mails it. With MAIL_* set in a .env here, run these two:

flask --app flask_app run
mailq worker --app flask_app
"""

from flask import Flask, render_template_string, request

from mailq import InvalidMail, Job, Mail, Queue

app = Flask(__name__)


class SendInvoice(Job):
    def handle(self, data):
        with app.app_context():  # for Flask's templates, configuration and extensions
            html = render_template_string("<p>Thank you for buying {{ item }}.</p>", item=data["item"])
        mail = Mail.to(data["email"]).subject("Your invoice").html(html)
        # A job can run again after a crash, and the key keeps its mail from going twice.
        mail.attach(f"1 x {data['item']}\n".encode(), "invoice.txt").queue(key=f"invoice:{self.id}")


@app.post("/orders")
def order():
    email, item = request.form["email"], request.form["item"]
    Mail.to(email).subject("We have your order").text(f"{item} is on its way.").queue()
    return {"invoice": Queue.push(SendInvoice, {"email": email, "item": item})}, 202


@app.errorhandler(InvalidMail)
def invalid_mail(error):
    return {"error": str(error)}, 422
