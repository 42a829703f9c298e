"""The sections. Each module has `section(study)`, which gives None where there is no data."""
