"""One prompt on a Gateway, from sending it to its end."""
