"""The enqueue pipeline, which opens runs for the commands and for the poller. Start with `pipeline.py`."""
