"""`sequantctl dashboard`: a page, and a server that passes its requests on to the daemon."""
