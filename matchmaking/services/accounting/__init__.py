"""Who has used how much, and what each submitter is due."""
