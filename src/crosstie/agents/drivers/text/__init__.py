"""What the `oneshot` and `lines` drivers have in common. Not a driver."""
