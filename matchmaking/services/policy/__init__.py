"""Checking, previewing and applying a pool's settings."""
