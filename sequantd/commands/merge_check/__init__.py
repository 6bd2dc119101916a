"""`merge-check`: trying several branches together, without merging any for real."""
