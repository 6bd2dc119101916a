"""Asking GitHub for news, logging it, and opening the runs that it calls for."""
