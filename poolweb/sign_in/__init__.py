"""Sessions, and signing in on another's word. The forms are in pages/."""
