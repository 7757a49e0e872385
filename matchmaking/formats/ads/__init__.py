"""Dumps of ads, as HTCondor's tools print them."""
