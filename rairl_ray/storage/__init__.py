"""Durable state as plain, versioned data. `docs/formats.md` describes each file."""
