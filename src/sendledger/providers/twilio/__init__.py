"""SMS through Twilio."""

from sendledger.providers.twilio.adapter import TwilioProvider

__all__ = ["TwilioProvider"]
