"""`seedwise folder`: renaming, removing, merging, cleaning and packing."""
