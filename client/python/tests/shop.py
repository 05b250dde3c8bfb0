"""A Django site with logins and carts in cached sessions. e2e/clients runs it under gunicorn."""

import os

from django.conf import settings
from django.contrib import auth
from django.core.cache import cache
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.urls import path

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite3"}},
    CACHES={
        "default": {
            "BACKEND": "nexcached.django.NexcachedCache",
            "LOCATION": os.environ["NEXCACHED_TEST_URL"],
            "OPTIONS": {"timeout": 20},
        }
    },
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
)
application = get_wsgi_application()
call_command("migrate", verbosity=0)
connection.close()
cache.get("a connection, for the workers to inherit")


def log_in(request: HttpRequest, name: str) -> HttpResponse:
    auth.login(request, auth.get_user_model().objects.create(username=name))
    return HttpResponse()


def add_to_cart(request: HttpRequest) -> HttpResponse:
    request.session["items"] = request.session.get("items", 0) + 1
    return HttpResponse(str(request.session["items"]))


urlpatterns = [
    path("log-in/<name>", log_in),
    path("who", lambda request: HttpResponse(str(request.user))),
    path("add-to-cart", add_to_cart),
]
