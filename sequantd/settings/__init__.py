"""One schema for both settings files, and their layers resolved into a run's options."""
