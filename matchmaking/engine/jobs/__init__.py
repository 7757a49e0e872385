"""What a job's ad may hold, and what follows from it."""
