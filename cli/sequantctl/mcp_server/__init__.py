"""`sequantctl serve`."""
