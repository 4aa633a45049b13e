"""Django's mail, through the ledger: `EMAIL_BACKEND = "sendledger.contrib.django.EmailBackend"`."""

try:
    from sendledger.contrib.django.backend import EmailBackend
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"{error}. Install it with: pip install 'sendledger[django]'", name=error.name
    ) from None

__all__ = ["EmailBackend"]
