"""`mailq bounce`: reads bounces and complaints, and acts on them."""
