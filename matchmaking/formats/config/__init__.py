"""HTCondor's config files: reading, writing, and what they mean when they say nothing."""
