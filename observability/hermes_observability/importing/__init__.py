"""Turns made from the history that Hermes kept before it had this plugin."""
