"""What runs in a Python program's own process."""
