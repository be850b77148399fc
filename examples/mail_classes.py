"""Reusable mail as plain classes. They need no base class: one returns HTML, the other a Mail."""

from html import escape

from mailq import Mail


class WelcomeEmail:
    """Returns HTML. `.html()` sends a string exactly as given, so every value is escaped here."""

    def build(self, data: dict[str, str]) -> str:
        return f'<h1>Welcome, {escape(data["name"])}!</h1><p><a href="{escape(data["url"])}">Get started</a></p>'


class OrderShipped:
    """Returns a Mail for the caller to address and queue. The template escapes the values."""

    def __init__(self, shop_url: str) -> None:
        self.shop_url = shop_url

    def build(self, data: dict[str, str]) -> Mail:
        return Mail.reply_to("help@example.com").template(
            "notification",
            title=f"Order {data['order']} is on its way",
            message=f"Hi {data['name']}, your parcel has left our warehouse.",
            action="Track it",
            url=f"{self.shop_url}/orders",
        )


def main() -> None:
    customer = {"name": "Ann <Tools & Co>", "order": "1042", "url": "https://example.com/start"}
    Mail.to("ann@example.com").subject("Welcome").html(WelcomeEmail().build(customer)).queue()
    OrderShipped("https://example.com").build(customer).to("ann@example.com").queue()
    print("Queued 2 mails. `mailq worker --drain` sends them.")


if __name__ == "__main__":
    main()
