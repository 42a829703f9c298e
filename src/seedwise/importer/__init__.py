"""Reads other tools' predictions, checks them against a set, and stores them as runs."""
