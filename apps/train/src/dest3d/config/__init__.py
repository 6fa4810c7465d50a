"""Settings, presets and the registry of parts. Importing them needs no torch."""
