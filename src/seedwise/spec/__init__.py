"""The study file: its schema, its reader and the presets."""
