"""What an edit of the policy would do to the next cycle."""
