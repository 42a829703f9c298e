"""Plans the missing runs and hands them to local workers, Slurm or Ray."""
