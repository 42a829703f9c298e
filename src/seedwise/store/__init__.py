"""The study folder, and importing predictions into it."""
