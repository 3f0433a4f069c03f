"""The protocols, as pure state machines: events in, commands out; no clock, socket or thread."""
