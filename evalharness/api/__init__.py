"""What the commands do, as functions. Their options are the commands' flags."""
