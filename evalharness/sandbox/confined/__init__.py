"""What runs inside the fork server. It is a bare interpreter, so this imports little."""
