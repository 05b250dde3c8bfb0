"""Runs the tests that Django holds all its cache backends to. The argument is a folder with Django's source."""

# ruff: noqa: E402

import os
import sys

sys.path[:0] = [sys.argv[1], os.path.join(sys.argv[1], "tests")]

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="test",
    INSTALLED_APPS=["cache"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3"}},
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    USE_TZ=False,
)
django.setup()

from cache import tests
from django.core.cache import caches
from django.test import TestCase, override_settings
from django.test.runner import DiscoverRunner

from nexcached import CacheError

BACKEND = {
    "BACKEND": "nexcached.django.NexcachedCache",
    "LOCATION": os.environ["NEXCACHED_TEST_URL"],
    "OPTIONS": {"timeout": 20},
}


@override_settings(CACHES=tests.caches_setting_for_tests(base=BACKEND, exclude=tests.redis_excluded_caches))
class NexcachedCacheTests(tests.BaseCacheTests, TestCase):  # type: ignore[misc]
    incr_decr_type_error = CacheError

    def tearDown(self) -> None:
        for cache in caches.all():  # each clears only its own KEY_PREFIX
            cache.clear()


sys.exit(DiscoverRunner().run_tests([f"{__name__}.NexcachedCacheTests"]) > 0)
