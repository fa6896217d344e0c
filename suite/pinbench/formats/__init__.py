"""Reading the numbers that other programs printed."""
