"""Django's settings, derived from the operator's (see config.py)."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from django.http.request import split_domain_port
from django.utils.crypto import salted_hmac

from chatsite import config
from chatsite.secret_key import secret_key_of

CHATSITE = config.load()

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds templates/ and static/ inside the package; a checkout has them beside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

try:
    CHATSITE.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    SECRET_KEY = secret_key_of(CHATSITE)
except OSError as error:
    raise config.SettingError(
        f"CHATSITE_DATA_DIR: cannot use {CHATSITE.data_dir}: {error.strerror}"
    ) from None

DEBUG = False
ROOT_URLCONF = "chatsite.urls"
ASGI_APPLICATION = "chatsite.asgi.application"

INSTALLED_APPS = [
    "chatsite.console",
    "chatsite.console.apps.ConsoleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    # Before staticfiles, whose `runserver` would otherwise replace ours.
    "chatsite.server",
    "django.contrib.staticfiles",
    "axes",
    "chatsite.accounts",
    "chatsite.catalog",
    "chatsite.ledger",
    "chatsite.chat",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "chatsite.server.static.AsyncWhiteNoise",
    "chatsite.compression.GZipWholeResponses",
    "csp.middleware.CSPMiddleware",
    "chatsite.accounts.submissions.SubmitOnceMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.template.context_processors.i18n",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

_database: dict[str, Any] = CHATSITE.database or {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": CHATSITE.data_dir / "chatsite.sqlite3",
}
_options: dict[str, Any]
if "sqlite" in _database["ENGINE"]:
    # Without IMMEDIATE, a transaction that reads and then writes fails at once when another writes.
    _options = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON",
    }
else:
    _database = _database | {"ENGINE": "chatsite.postgresql"}
    _options = {
        # Left to itself, the pool doubles its wait between attempts to reconnect for five minutes.
        "pool": {"min_size": 2, "max_size": 16, "timeout": 5, "reconnect_timeout": 10},
        "connect_timeout": 5,
        # These notice within 15 s that the other machine is gone, however long a statement may take.
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "keepalives_count": 5,
        "tcp_user_timeout": 15_000,
    }
DATABASES = {
    "default": {**_database, "OPTIONS": _options | _database.get("OPTIONS", {}), "CONN_HEALTH_CHECKS": True}
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

if CHATSITE.redis_url:
    # Pub/sub ignores the URL's database number, so only this keeps two sites on one Redis apart.
    _site = salted_hmac("chatsite.redis-prefix", "", SECRET_KEY, algorithm="sha256").hexdigest()[:12]
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [CHATSITE.redis_url], "prefix": f"chatsite-{_site}"},
        }
    }

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", ".localhost"]
if CHATSITE.public_url:
    ALLOWED_HOSTS = [split_domain_port(CHATSITE.public_url.partition("://")[2])[0]]
    CSRF_TRUSTED_ORIGINS = [CHATSITE.public_url]
    if CHATSITE.public_url.startswith("https:"):
        SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
        SECURE_SSL_HOST = CHATSITE.public_url.removeprefix("https://")
        SECURE_HSTS_SECONDS = 365 * 24 * 3600
        # HSTS for subdomains, and preloading it into browsers, would bind hosts that are not this site's.
        SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
        "object-src": ["'none'"],
    }
}

LOGIN_URL = "/accounts/sign-in/"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "/"
# Invitations last as long.
PASSWORD_RESET_TIMEOUT = 7 * 24 * 3600
_VALIDATORS = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{_VALIDATORS}.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": f"{_VALIDATORS}.CommonPasswordValidator"},
    {"NAME": f"{_VALIDATORS}.NumericPasswordValidator"},
    {"NAME": f"{_VALIDATORS}.UserAttributeSimilarityValidator"},
]
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "chatsite.accounts.addresses.subscriber_of"
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = AXES_ENABLE_RETRY_AFTER_HEADER = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = AXES_VERBOSE = False
# axes stores a failed form's fields, and logs who sent it, except for these.
AXES_SENSITIVE_PARAMETERS = ["username", "ip_address", "old_password", "new_password1", "new_password2"]

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LOCALE_PATHS = [_PACKAGE / "locale"]
TIME_ZONE = CHATSITE.time_zone

globals().update(CHATSITE.email or {})
DEFAULT_FROM_EMAIL = CHATSITE.email_from or f"chatsite@{ALLOWED_HOSTS[0]}"
EMAIL_TIMEOUT = 10

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name} {message}", "style": "{"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"chatsite": {"level": "INFO"}, "django": {"handlers": [], "level": "WARNING"}},
}
