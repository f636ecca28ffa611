"""The work behind the public modules. Nothing in here is public; docs/architecture.md maps it."""
