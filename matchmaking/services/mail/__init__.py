"""What is said by mail, and its delivery."""
