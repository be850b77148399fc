"""One module for each store. Its fixture `<module>_url` gives the QUEUE_URL of an empty one."""
