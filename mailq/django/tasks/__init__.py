"""A backend for `django.tasks`. Each task is a `@mailq.job` function, named by the task's module path."""
