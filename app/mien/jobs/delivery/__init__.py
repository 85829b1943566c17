"""Sending the outbox of events to webhooks and to an MQTT broker, at least once."""
