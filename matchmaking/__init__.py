"""The pool's records and every decision about them."""
